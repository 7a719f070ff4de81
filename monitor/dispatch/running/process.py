"""One attempt's processes. All that is known of them is in a folder, so that another can follow them."""

import datetime as dt
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import psutil

from monitor.dispatch.running.job import MARKER, Job
from monitor.dispatch.running.output import OutputFile
from monitor.dispatch.running.report import read_report
from monitor.states import Outcome
from monitor.wording import duration

# $0 is the folder. Only one wrapper can create `pid`, and none once the folder has gone, so an attempt runs
# at most once however many dispatchers launch it. At the end it kills what the task has left behind.
WRAPPER = """
set -C; echo $$ >"$0/pid" || exit; trap : TERM; {watchdog}
"$@" >>"$0/output" 2>&1
echo $? >"$0/exit"; kill -9 0
"""
WATCHDOG = """(trap '' TERM; while sleep {seconds}; do rm "$0/alive" || kill -9 0; done) >/dev/null &"""
STOP_SECONDS = 10  # from being asked to being killed
MESSAGE_LINES, MESSAGE_LENGTH = 5, 2000


@dataclass(slots=True)
class End:
    token: str
    outcome: Outcome
    finished_at: dt.datetime
    started_at: dt.datetime | None = None  # where it began later than it was handed out
    message: str | None = None
    output: str | None = None
    backoff_seconds: int | None = None


class Process:
    def __init__(self, job: Job, spool: Path) -> None:
        self.job, self.folder = job, spool / job.token
        self.output = OutputFile(self.folder / "output")
        self.child: subprocess.Popen[bytes] | None = None
        self._trouble: str | None = None
        self._shown_size = 0

    def prepare(self) -> None:
        """Before the attempt is recorded, so that a dispatcher that wakes late cannot remake the folder."""
        self.folder.mkdir(mode=0o700)

    def launch(self, watchdog_seconds: float | None = None) -> None:
        """With a watchdog, it is killed unless `keep_alive` is called that often. Its pipe ends with it."""
        if self.job.number > 1:
            kill_strays(self.job, self.job.number - 1)
        watchdog = WATCHDOG.format(seconds=watchdog_seconds) if watchdog_seconds else ""
        try:
            self.child = subprocess.Popen(
                ["/bin/sh", "-c", WRAPPER.format(watchdog=watchdog), str(self.folder), *self.job.command()],
                cwd=self.job.folder,
                env=self.job.environment(self.folder),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self._trouble = f"It could not be started: {error}"

    @property
    def was_launched(self) -> bool:
        return (self.folder / "pid").exists()

    def keep_alive(self) -> None:
        (self.folder / "alive").touch()

    def reap(self) -> None:
        """Call it once the child's pipe has ended."""
        if self.child and self.child.stdout:
            self.child.stdout.close()
            self.child.wait()
        self.child = None

    def end(self) -> End | None:
        """None while it runs."""
        now = dt.datetime.now(dt.UTC)
        if self._trouble:
            return End(self.job.token, "error", now, message=self._trouble)
        if self.child or (not (status := self._read("exit")) and self._is_running()):
            return None
        status = status or self._read("exit")
        if status != "0":
            kill_strays(self.job, self.job.number)
        end = self._judged(status, now)
        if status and time.time() - (ended := self._changed_at("exit") or time.time()) > 0.05:
            end.finished_at = dt.datetime.fromtimestamp(ended, dt.UTC)  # nobody was watching
        return end

    def stop(self, outcome: Outcome) -> None:
        if (pid := self._pid()) and self._is_running() and not self._read("stop"):
            (self.folder / "stop").write_text(outcome)
            _signal_group(pid, signal.SIGTERM)

    def kill(self) -> None:
        if (pid := self._pid()) and self._is_running():
            _signal_group(pid, signal.SIGKILL)

    def tend(self) -> str | None:
        """Call it a few times a second. Gives the output, if there is more of it."""
        if self.job.timeout and time.time() - (self._changed_at("pid") or time.time()) > self.job.timeout:
            self.stop("timeout")
        if time.time() - (self._changed_at("stop") or time.time()) > STOP_SECONDS:
            self.kill()
        if not self.output.cut_back() and self.output.size() == self._shown_size:
            return None
        self._shown_size = self.output.size()
        return self.output.text()

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _judged(self, status: str, now: dt.datetime) -> End:
        output, report = self.output.text(), read_report(self._read("report"))
        end = End(self.job.token, "finished", now, output=output)
        last_lines = output[-MESSAGE_LENGTH:].strip().splitlines()[-MESSAGE_LINES:]
        stopped = self._read("stop")
        if stopped == "timeout":
            end.outcome, end.message = (
                "timeout",
                f"It was stopped after its timeout of {duration(self.job.timeout or 0)}.",
            )
        elif stopped:
            end.outcome = cast(Outcome, stopped)
        elif not status:
            end.outcome, end.message = "lost", "Its processes were killed before they could say how it ended."
        elif status != "0" or report.errors:
            number = int(status)
            cause = f"Killed by signal {number - 128}" if 128 < number < 160 else f"Exit status {number}"
            said = report.errors or ([*last_lines, f"({cause})"] if last_lines else [cause])
            end.outcome, end.backoff_seconds = "error", report.backoff_seconds
            end.message = "\n".join([*said, *report.warnings])[: 2 * MESSAGE_LENGTH]
        elif report.warnings:
            end.outcome, end.message = "warning", "\n".join(report.warnings)[:MESSAGE_LENGTH]
        return end

    def _is_running(self) -> bool:
        if (pid := self._pid()) is None:
            return time.time() - (self._changed_at("pid") or 0) < 2  # it is being written
        try:
            return str(self.folder) in psutil.Process(pid).cmdline()
        except psutil.Error:
            return False

    def _pid(self) -> int | None:
        return int(pid) if (pid := self._read("pid")) else None

    def _read(self, name: str) -> str:
        try:
            with (self.folder / name).open("rb") as file:
                return file.read(100_000).decode(errors="replace").replace("\0", "␀").strip()
        except OSError:
            return ""

    def _changed_at(self, name: str) -> float | None:
        try:
            return (self.folder / name).stat().st_mtime
        except FileNotFoundError:
            return None


def kill_strays(job: Job, last_try: int) -> None:
    """Ends what the task's tries have left on this machine, and waits for that. A later try may be going."""
    tries = {(job.variables[MARKER], str(number)) for number in range(1, last_try + 1)}
    for _ in range(500):
        strays = [
            it
            for it in psutil.process_iter(["environ"])
            if (own := it.info["environ"]) and (own.get(MARKER), own.get("TASKER_TRY")) in tries
        ]
        if not strays:
            return
        for stray in strays:
            with suppress(psutil.Error):
                stray.kill()
        time.sleep(0.002)


def _signal_group(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
