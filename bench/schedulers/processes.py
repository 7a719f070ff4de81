"""Starts a scheduler's processes on loopback, and ends them with all that they have started."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import httpx
import psutil

Found = TypeVar("Found")
PIPELINES = Path(__file__).with_name("pipelines")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment_of(venv: Path, home: Path, **more: str) -> dict[str, str]:
    return {"PATH": f"{venv}/bin:{os.environ['PATH']}", "HOME": str(home), "DO_NOT_TRACK": "1", **more}


@contextmanager
def started(command: list[object], environment: dict[str, str]) -> Iterator[None]:
    home = Path(environment["HOME"])
    with (home / "console.log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, command)), env=environment, cwd=home, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield
    finally:
        below = psutil.Process(process.pid).children(recursive=True)  # a task may have a session of its own
        os.killpg(process.pid, signal.SIGKILL)
        for child in below:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()


def patiently(condition: Callable[[], Found], pause: float = 1) -> Found:
    deadline = time.monotonic() + 900
    while True:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(pause)
