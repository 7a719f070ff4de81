"""The process of an SQL task."""

import datetime as dt
import os
import signal
import sys
from contextlib import suppress

import psycopg

from monitor.dispatch.running.job import MARKER, SQL_PARAMETER, SQL_PARAMETERS, report, wait_for_the_start


def run(url_env: str, statements: list[str]) -> None:
    if not (url := os.environ.get(url_env)):
        sys.exit(f"{url_env} is not set where this task runs, and should hold the connection's URL")
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # its message may quote the password
        sys.exit(f"{url_env} should look like postgresql://user:password@host/name")
    values: dict[str, object] = {name: os.environ[f"TASKER_{name.upper()}"] for name in SQL_PARAMETERS}
    values |= {"date": dt.date.fromisoformat(os.environ["TASKER_DATE"]), "try": int(os.environ["TASKER_TRY"])}
    with psycopg.connect(url, autocommit=True, fallback_application_name="tasker task") as database:
        database.add_notice_handler(_tell)
        # A query outlives a killed client. It must notice, and the next attempt must wait until it has.
        with suppress(psycopg.DatabaseError):  # older servers, those on Windows and look-alikes refuse it
            database.execute("SET client_connection_check_interval = 1000")
        database.execute("SELECT pg_advisory_lock(%s)", [int(os.environ[MARKER][:15], 16)])
        for statement in statements:
            if SQL_PARAMETER.search(statement):
                cursor = database.execute(_with_plain_percents(statement), values)
            else:
                cursor = database.execute(statement)
            for _ in cursor.results():
                print(cursor.statusmessage)


def _with_plain_percents(statement: str) -> str:
    parts = SQL_PARAMETER.split(statement)
    return "".join(f"%({part})s" if at % 2 else part.replace("%", "%%") for at, part in enumerate(parts))


def _tell(notice: psycopg.errors.Diagnostic) -> None:
    print(f"{notice.severity}: {notice.message_primary}")
    if notice.severity_nonlocalized == "WARNING":
        report("warning", str(notice.message_primary))


if __name__ == "__main__":
    wait_for_the_start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # psycopg then cancels the query
    try:
        run(sys.argv[1], sys.argv[2:])
    except psycopg.Error as error:
        if (hint := error.diag.message_hint or "").startswith("backoff "):
            report("backoff", hint.removeprefix("backoff"))
        report("error", error.diag.message_primary or str(error))
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("The query was cancelled.")
