"""Backups, by PostgreSQL's own programs. They hold the schema that our tables are in, and no other."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from monitor.dispatch.restored import RESTORE
from monitor.lib.postgres import fetch
from monitor.lib.refusals import Refusal
from tasker_site.cluster import Cluster
from tasker_site.postgres_programs import find_programs

SIGNATURE = b"PGDMP"
IN_USE = """
SELECT count(*) FROM pg_locks
WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
DROPS = """
SELECT format('DROP %%s IF EXISTS %%s CASCADE;', it.type, it.identity)
FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) it
WHERE d.refobjid = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
    AND d.refclassid = 'pg_namespace'::regclass AND it.schema = current_schema()
    AND NOT EXISTS (  -- a part of an extension, or of a table
        SELECT FROM pg_depend e WHERE (e.classid, e.objid) = (d.classid, d.objid) AND e.deptype IN ('e', 'i')
    )
"""
CHECK_RELEASE = """
DO $$ BEGIN
    IF to_regclass('monitor_run') IS NULL THEN RAISE 'it is not a backup of Tasker Console'; END IF;
    IF EXISTS (SELECT FROM django_migrations WHERE app = ANY ({apps}) AND app || '.' || name <> ALL ({known}))
    THEN RAISE 'it comes from a newer release of Tasker Console; upgrade this one first'; END IF;
END $$;
"""
PAUSE = """
INSERT INTO monitor_action (at, who, action, tasks, text, reason) VALUES (now(), {}, {}, '{{}}', {}, '');
"""


def back_up(path: Path) -> None:
    """The file is for its owner alone, and takes its name only when it is whole."""
    if path.exists() and not _is_backup(path):
        raise Refusal(f"{path} is there already, and is not a backup; choose another name")
    # A cron line that lacks the server's settings would save an empty database over the good backup.
    if "monitor_run" not in connection.introspection.table_names() or not _has_data():
        raise Refusal("this database is empty; are TASKER_HOME and DATABASE_URL those of the server?")
    if not path.parent.is_dir():
        raise Refusal(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tasker-") as folder:
        partial = Path(folder, "backup")
        partial.touch(0o600)
        with partial.open("wb") as file:
            schema = sql.Identifier(_schema()).as_string()
            _finish(
                _start("pg_dump", "--format=custom", "--schema", schema, stdout=file), "nothing was saved"
            )
            os.fsync(file.fileno())
        partial.replace(path)


def restore(path: Path, replace: bool, who: str) -> None:
    """In one transaction, so that a file that is cut short changes nothing."""
    if not _is_backup(path):
        raise Refusal(f"{path} is not a file that `backup` wrote")
    if fetch(int, IN_USE)[0]:
        raise Refusal("a server or a dispatcher is using this database; stop it first")
    if not replace and _has_data():
        raise Refusal("this database is not empty; --replace puts the backup in place of all that it holds")
    schema, drops = _schema(), fetch(str, DROPS)
    with tempfile.TemporaryFile() as errors:
        psql = _start(
            "psql",
            "-Xq",
            "--set=ON_ERROR_STOP=1",
            "--set=VERBOSITY=terse",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        assert psql.stdin
        is_whole = False
        with suppress(BrokenPipeError), psql.stdin as script:
            script.write("\n".join(["BEGIN; SET client_min_messages = error;", *drops, ""]).encode())
            script.flush()
            options = "--no-owner", "--no-acl", "--schema", schema, "--file=-"
            command = [_program("pg_restore"), *options, str(path.resolve())]
            with subprocess.Popen(command, cwd="/", stdout=subprocess.PIPE, stderr=errors) as reading:
                assert reading.stdout
                _copy_for_this_server(reading.stdout, script)
            if not reading.returncode:
                pause = sql.SQL(PAUSE).format(who, RESTORE, f"restored the backup {path.name}").as_string()
                script.write(f"RESET search_path; {_release_check()} {pause} ANALYZE; COMMIT;\n".encode())
                is_whole = True
        if psql.wait() or not is_whole:
            errors.seek(0)
            raise Refusal(f"nothing was restored from {path}: {_cause(errors.read())}")


def _copy_for_this_server(script: IO[bytes], psql: IO[bytes]) -> None:
    """A newer `pg_restore` begins by setting what an older server has never heard of."""
    known = set(fetch(str, "SELECT name FROM pg_settings"))
    for line in script:
        if not (setting := re.match(rb"SET (\w+) = ", line)) or setting[1].decode() in known:
            psql.write(line)
        if line.startswith(b"CREATE "):
            break
    shutil.copyfileobj(script, psql)


def _has_data() -> bool:
    """More than migrating puts there."""
    given = {
        "django_migrations",
        "django_content_type",
        "auth_permission",
        "monitor_capacity",
        "monitor_heartbeat",
        "analytics_tally",
        "analytics_horizon",
    }
    tables = set(connection.introspection.table_names()) - given
    return any(fetch(int, f"SELECT 1 FROM {sql.Identifier(it).as_string()} LIMIT 1") for it in tables)


def _release_check() -> str:
    loader = MigrationLoader(None)
    known = [".".join(node) for node in loader.graph.nodes]
    return sql.SQL(CHECK_RELEASE).format(apps=sorted(loader.migrated_apps), known=known).as_string()


def _is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def _schema() -> str:
    return fetch(str, "SELECT current_schema()")[0]


def _program(name: str) -> str:
    if settings.TASKER_PRIVATE_CLUSTER:
        return str(Cluster(settings.TASKER_HOME).programs / name)
    folder = find_programs(connection.pg_version // 10_000)  # type: ignore[attr-defined]
    return str(folder / name) if folder else name


def _start(name: str, *options: str, **streams: IO[bytes] | int) -> subprocess.Popen[bytes]:
    """Any user of the machine can read a command line, so the password is not on it."""
    conninfo: dict[str, Any] = conninfo_to_dict(settings.TASKER_DIRECT_DATABASE_URL)
    secret = {"PGPASSWORD": conninfo.pop("password")} if "password" in conninfo else {}
    command = [_program(name), *options, "--no-password", "--dbname", make_conninfo(**conninfo)]
    more: Any = {"stderr": subprocess.PIPE, **streams}
    return subprocess.Popen(command, cwd="/", env=os.environ | secret, **more)


def _finish(process: subprocess.Popen[bytes], outcome: str) -> None:
    _, errors = process.communicate()
    if process.returncode:
        raise Refusal(f"{outcome}: {_cause(errors)}")


def _cause(errors: bytes) -> str:
    return errors.decode(errors="replace").strip().partition("\n")[0].removeprefix("ERROR:").strip()
