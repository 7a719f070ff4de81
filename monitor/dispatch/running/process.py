"""Follows one attempt through its folder, so that any dispatcher on the machine can."""

import datetime as dt
import os
import shutil
import signal
import socket
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import cast

import psutil

from monitor.dispatch.running.job import Job
from monitor.dispatch.running.launcher import Launcher
from monitor.dispatch.running.report import read_report
from monitor.dispatch.running.strays import kill_strays
from monitor.documents.states import End, Outcome
from monitor.lib.wording import duration

MESSAGE_LINES, MESSAGE_LENGTH = 5, 2000
TOLD_OF_THE_END = {"output", "report", "stop", "ignored", "outlived"}
LONGEST_FILE = 1_000_000
SPOOLS = "attempts"  # the folder in TASKER_HOME


class Process:
    def __init__(self, job: Job, spool: Path) -> None:
        self.job, self.folder = job, spool / job.token
        self.line: socket.socket | None = None  # to its supervisor, if this process has launched it
        self._trouble: str | None = None
        self._is_launched = False
        self._shown_at: float | None = None

    def prepare(self) -> None:
        """Before the attempt is recorded, so that a dispatcher that wakes late cannot remake the folder."""
        self.folder.mkdir(mode=0o700)

    def load(self, launcher: Launcher, watchdog_seconds: float | None = None) -> None:
        """With a watchdog, it is killed unless `keep_alive` is called that often."""
        try:
            self.line = launcher.send(self.job, self.folder, watchdog_seconds)
        except OSError as error:
            self._trouble = f"It could not be started: {error}"

    def launch(self) -> None:
        if self.job.number > 1:
            kill_strays(self.job, self.job.number - 1)
        self._is_launched = True
        if self.line:
            with suppress(OSError):  # the line's end tells of that
                self.line.send(b".")

    def wait_until_started(self) -> None:
        if self.line:
            with suppress(OSError):
                self.line.recv(1)

    @property
    def was_launched(self) -> bool:
        return self._is_launched or (self.folder / "pid").exists()

    def keep_alive(self) -> None:
        self._touch("alive")

    def cancel(self) -> None:
        self._touch("cancel")

    def hang_up(self) -> None:
        """Call it once the line has ended."""
        if self.line:
            self.line.close()
        self.line = None

    def end(self) -> End | None:
        """None while it runs."""
        now = dt.datetime.now(dt.UTC)
        if self._trouble:
            return End(self.job.token, "error", now, message=self._trouble)
        if self.line or (not (status := self._read("exit").strip()) and self._is_supervised()):
            return None
        status = status or self._read("exit").strip()
        end = self._judged(int(status) if status else None, now)
        if end.outcome not in ("finished", "warning"):
            kill_strays(self.job, self.job.number)
        if status and time.time() - (ended := self._changed_at("exit") or time.time()) > 0.05:
            end.finished_at = dt.datetime.fromtimestamp(ended, dt.UTC)  # nobody was watching
        return end

    def new_output(self) -> str | None:
        """All that is kept, if there is more of it."""
        if (written_at := self._changed_at("output")) == self._shown_at:
            return None
        self._shown_at = written_at
        return self._read("output")

    def forget(self) -> None:
        """The supervisor kills an attempt whose folder has gone."""
        if not self._is_launched:
            self.hang_up()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _judged(self, status: int | None, now: dt.datetime) -> End:
        files = defaultdict(str, {name: self._read(name) for name in self._names() & TOLD_OF_THE_END})
        output, report, stop = files["output"], read_report(files["report"]), files["stop"]
        end = End(self.job.token, "finished", now, output=output)
        timeout = f"its timeout of {duration(self.job.timeout or 0)}"
        asked = f"It was told to stop after {timeout}" if stop == "timeout" else "It was told to stop"
        succeeded = status == 0 and not report.errors
        if status is None or (stop == "lost" and not succeeded):
            end.outcome, end.message = "lost", "Its processes were killed before they could say how it ended."
        elif stop in ("timeout", "cancelled") and (not files["ignored"] if succeeded else files["outlived"]):
            # A handler may exit with 0 after half of the work, and a shell may die with commands left to run.
            end.outcome, end.final = cast(Outcome, stop), True
            end.message = (
                f"{asked}, and then exited with status 0, so it may or may not have done its work."
                " It is not run again unasked: retry it, or resolve it by hand."
            )
        elif succeeded:
            ignored = [f"{asked}, but ignored that and succeeded."] if files["ignored"] else []
            if warnings := [*ignored, *report.warnings]:
                end.outcome, end.message = "warning", "\n".join(warnings)[:MESSAGE_LENGTH]
        elif stop:
            end.outcome = cast(Outcome, stop)
            end.message = f"It was stopped after {timeout}." if stop == "timeout" else None
        else:
            cause, last_lines = _cause(status), output[-MESSAGE_LENGTH:].strip().splitlines()[-MESSAGE_LINES:]
            said = report.errors or ([*last_lines, f"({cause})"] if last_lines else [cause])
            end.outcome, end.backoff_seconds = "error", report.backoff_seconds
            end.message = "\n".join([*said, *report.warnings])[: 2 * MESSAGE_LENGTH]
        return end

    def _is_supervised(self) -> bool:
        if not (pid := self._read("pid").strip()):
            return time.time() - (self._changed_at("pid") or 0) < 2  # it is being written
        try:
            return f"/{SPOOLS}/" in " ".join(psutil.Process(int(pid)).cmdline())
        except psutil.Error:
            return False

    def _touch(self, name: str) -> None:
        with suppress(FileNotFoundError):
            (self.folder / name).touch()

    def _names(self) -> set[str]:
        try:
            return set(os.listdir(self.folder))  # noqa: PTH208
        except OSError:
            return set()

    def _read(self, name: str) -> str:
        try:
            with (self.folder / name).open("rb", buffering=0) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - LONGEST_FILE, 0))
                return file.read(LONGEST_FILE).decode(errors="replace").replace("\0", "␀")
        except OSError:
            return ""

    def _changed_at(self, name: str) -> float | None:
        try:
            return (self.folder / name).stat().st_mtime
        except FileNotFoundError:
            return None


def _cause(status: int) -> str:
    if status == 128 + signal.SIGPIPE:
        return "Killed by SIGPIPE: a later part of its pipeline, such as head, stopped reading"
    return f"Killed by signal {status - 128}" if 128 < status < 160 else f"Exit status {status}"
