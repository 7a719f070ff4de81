"""Hands attempts to this process's supervisor."""

import json
import socket
import subprocess
import sys
import threading
from pathlib import Path

from monitor.dispatch.running.job import Job

LONGEST_WAIT = 5  # seconds, for a supervisor that has frozen


class Launcher:
    """The supervisor starts with the first attempt, so a console that runs nothing does not pay for it."""

    def __init__(self, spool: Path) -> None:
        self._spool, self._turn = spool, threading.Lock()
        self._supervisor: subprocess.Popen[bytes] | None = None

    def send(self, job: Job, folder: Path, watchdog_seconds: float | None) -> socket.socket:
        """One more byte on the socket starts it. That ends with the attempt, or with the supervisor."""
        ours, theirs = socket.socketpair()
        ours.settimeout(LONGEST_WAIT)
        with self._turn, theirs:
            if self._supervisor is None or self._supervisor.poll() is not None:
                self._start()
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        ours.sendall(json.dumps([vars(job), str(folder), watchdog_seconds]).encode() + b"\n")
        return ours

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        # The spool on its command line tells it from a process that has since been given its id.
        with theirs, self._spool.with_suffix(".log").open("ab") as log:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.supervisor", str(self._spool)],
                cwd="/",
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
