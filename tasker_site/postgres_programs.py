"""Finds the system's PostgreSQL server programs. Run as a module, it exits with 1 if there are none."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",  # Debian and Ubuntu
    "usr/pgsql-*/bin",  # PostgreSQL's own RPMs
    "usr/libexec/postgresql*",  # Alpine
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
OLDEST_MAJOR = 14


def find_programs(major: int | None = None) -> Path | None:
    """The folder of the given major version, or else of the newest one."""
    versions = {_major(folder): folder for folder in reversed(_folders()) if (folder / "initdb").exists()}
    if major is None:
        major = max((version for version in versions if version >= OLDEST_MAJOR), default=-1)
    return versions.get(major)


def _folders() -> list[Path]:
    if chosen := os.environ.get("TASKER_POSTGRES_BIN"):
        return [Path(chosen)]
    folders = [folder for pattern in USUAL_PLACES for folder in Path("/").glob(pattern)]
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if not folders and shutil.which("pg_config"):
        folders.append(Path(_output("pg_config", "--bindir")))
    return folders


def _major(folder: Path) -> int:
    version = re.search(r"\d+", _output(str(folder / "initdb"), "--version"))
    return int(version[0]) if version else 0


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


if __name__ == "__main__":
    sys.exit(find_programs() is None)
