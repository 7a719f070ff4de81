"""TASKER_HOME: the folder with the private database, the secret key and the prepared static files."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def make_home(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def secret_key(home: Path) -> str:
    """Made at first use and kept, so that a restart signs nobody out."""
    make_home(home)
    path = home / "secret_key"
    path.touch(mode=0o600)
    with locked(path):
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(50))
        return path.read_text().strip()
