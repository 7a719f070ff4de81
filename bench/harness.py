import gc
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from statistics import median
from typing import Any

import httpx
import psutil
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from monitor.accounts.models import Token
from monitor.importing.importer import Importer
from monitor.importing.report import Report
from monitor.sources.context import InputFile, Options

TABLES = [f"monitor_{name}" for name in ("scenario", "namedtask", "run", "runsummary", "task", "attempt")]


def seconds(action: Callable[[], object]) -> float:
    gc.collect()
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def sql(statement: str, *parameters: object) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


def empty_tables() -> None:
    sql(f"TRUNCATE {', '.join(TABLES)} CASCADE")
    sql("CHECKPOINT")


def as_lines(documents: list[dict[str, Any]]) -> bytes:
    return "\n".join(map(json.dumps, documents)).encode()


def import_bytes(name: str, data: bytes) -> Report:
    return Importer([InputFile(name, lambda size: data if size < 0 else data[:size])], Options()).store(
        "bench"
    )


def verdict(value: float, most: float) -> str:
    return f"(at most {most:g}: {'met' if value <= most else 'MISSED'})"


@contextmanager
def serving(*options: str) -> Iterator[str]:
    """A real server on this database. Gives its URL."""
    command = [sys.executable, "-m", "tasker_site", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[1] for line in server.stdout if (found := re.search(r"(http://\S+)/", line)))
        finally:
            server.terminate()


def server_process() -> psutil.Process:
    (process,) = (it for it in psutil.Process().children() if "serve" in it.cmdline())
    return process


def processor_time(*roots: psutil.Process) -> float:
    """Seconds of these processes and all below them, those that have ended included."""
    total = 0
    for process in {it for root in roots for it in (root, *root.children(recursive=True))}:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def database_process() -> psutil.Process:
    return psutil.Process(sql("SELECT pg_backend_pid()")[0][0]).parent()


def memory(*roots: psutil.Process) -> float:
    """MiB of these processes and all below them. What several share is counted once."""
    total = 0
    for process in {it for root in roots for it in (root, *root.children(recursive=True))}:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20


def chromium() -> str | None:
    """The whole browser, or else the one that `scripts/test` installs."""
    return shutil.which("chromium") or shutil.which("chromium-headless-shell")


def admin_session() -> str:
    client = Client()
    client.force_login(User.objects.create_superuser(f"bench {User.objects.count()}"))
    return client.cookies[settings.SESSION_COOKIE_NAME].value


def one_query_page(server: str) -> float:
    """The seconds that the least of our pages takes: its one query looks up the token."""
    token = Token.issue(User.objects.create_user(f"probe {User.objects.count()}"))
    with httpx.Client(base_url=server, headers={"Authorization": f"Bearer {token}"}) as client:
        return median(client.get("/api/v1/").raise_for_status().elapsed.total_seconds() for _ in range(200))
