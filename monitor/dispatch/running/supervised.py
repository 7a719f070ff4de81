"""One attempt, as its supervisor runs it. All that others learn of it is written to its folder."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from monitor.dispatch.running.job import Job
from monitor.dispatch.running.output import KeptOutput
from monitor.dispatch.running.report import LONGEST_REPORT, masked_report
from monitor.dispatch.running.strays import is_alive, processes_of
from monitor.lib.tasker_exec import Masker

GRACE_SECONDS = 10  # from being asked to stop to being killed
FLUSH_SECONDS = 1  # for what still holds its output after its end, such as a `tee`
NOT_STARTED = 127
SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "busybox")


class Supervised:
    def __init__(self, job: Job, folder: Path, masker: Masker, watchdog: float | None) -> None:
        self._job, self._folder, self._masker, self._watchdog = job, folder, masker, watchdog
        self._pid_file, self._report_file, self._exit_file = (folder / it for it in ("pid", "report", "exit"))
        self._output, self._written = KeptOutput(masker), 0
        self._notes: dict[str, str] = {}  # files to write at its end
        self._stopping: list[psutil.Process] = []
        self._programs: set[int] = set()  # that its shells were waiting for when it was stopped
        self._status: int | None = None
        self._stop_at = self._kill_at = float("inf")
        self._child: subprocess.Popen[bytes] | None = None
        # A pipe and not a file, which `>/dev/stderr` would open anew and empty.
        self.pipe, self._sink = os.pipe()
        self.has_writers = True
        os.set_blocking(self.pipe, False)
        self._latch = None if job.plain_command() else self._load()

    def claim(self) -> bool:
        """Only one supervisor can create `pid`, and none once the folder has gone, so it never runs twice."""
        try:
            claim = os.open(self._pid_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError:
            return False
        with suppress(OSError):
            os.write(claim, b"%d" % os.getpid())
        os.close(claim)
        return True

    def start(self) -> None:
        if self._latch is None:
            try:
                self._spawn(self._job.plain_command() or [], subprocess.DEVNULL)
            except (OSError, ValueError):  # a shell runs a script that has no #! line, or says what is wrong
                self._latch = self._load()
        if self._latch is not None:
            with suppress(OSError):  # it may have ended already, of a mistake in its first line
                os.write(self._latch, b"\n")
            os.close(self._latch)
        os.close(self._sink)
        self._stop_at = time.monotonic() + (self._job.timeout or float("inf"))

    def call_off(self) -> None:
        for it in self._latch, self._sink, self.pipe:
            if it is not None:
                os.close(it)
        if self._child:
            self._child.kill()
            self._child.wait()

    def read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self.pipe, 1 << 16)
            self._output.add(data)
            self.has_writers = bool(data)

    def tend(self) -> None:
        """Call it several times a second."""
        if not self._folder.exists() or self._is_abandoned():
            self._notes["stop"], self._kill_at = "lost", 0
        elif self._status is None and "stop" not in self._notes:
            if (self._folder / "cancel").exists():
                self._stop("cancelled")
            elif time.monotonic() >= self._stop_at:
                self._stop("timeout")
        if self._output.total != self._written:
            self._write_output(whole=False)

    def take_exit(self, pid: int, code: int) -> None:
        """Of any child of the supervisor, which a program becomes once its shell has died."""
        if self._child and pid == self._child.pid:
            self._child.returncode, self._status = code, code if code >= 0 else 128 - code
            if "stop" not in self._notes:
                self._kill_at = time.monotonic() + FLUSH_SECONDS
        elif code == 0 and pid in self._programs:
            self._notes["outlived"] = "0"

    def has_ended(self) -> bool:
        """Once it has, nothing of its group is left, and its folder tells how it went."""
        if self._child:
            if time.monotonic() < self._kill_at and (self._status is None or self._is_winding_up()):
                return False
            self._signal_group(signal.SIGKILL)
            if self._status is None:
                return False
            self._child = None
            if self.has_writers:
                self.read()
        try:
            self._record()
        except OSError:  # a full disk must not lose its end
            return not self._folder.exists()
        return True

    def _load(self) -> int:
        """Gives the pipe on which its shell or Python waits for the start."""
        gate, latch = os.pipe()
        try:
            self._spawn(self._job.command(), gate)
        except (OSError, ValueError) as error:
            self._status, self._notes["report"] = NOT_STARTED, f"error It could not be started: {error}"
        os.close(gate)
        return latch

    def _spawn(self, command: list[str], stdin: int) -> None:
        self._child = subprocess.Popen(
            command,
            cwd=self._job.folder,
            env=self._job.environment(self._folder),
            stdin=stdin,
            stdout=self._sink,
            stderr=self._sink,
            start_new_session=True,
        )

    def _stop(self, outcome: str) -> None:
        assert self._child
        self._notes["stop"], self._kill_at = outcome, time.monotonic() + GRACE_SECONDS
        self._stopping = processes_of(self._job, self._job.number, self._child.pid)
        self._programs = _run_by_shells(self._stopping, self._child.pid)
        if all(map(_ignores_stops, self._stopping)):
            self._notes["ignored"] = "SIGTERM"
        self._signal_group(signal.SIGTERM)
        for process in self._stopping:
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) != self._child.pid:
                    process.terminate()

    def _is_winding_up(self) -> bool:
        """The shell dies of a stop at once, while the programs below it are still cleaning up."""
        assert self._child
        if self._stopping and not any(map(_has_yet_to_end, self._stopping)):
            self._stopping = processes_of(self._job, self._job.number, self._child.pid)
        return bool(self._stopping) or self.has_writers

    def _is_abandoned(self) -> bool:
        with suppress(FileNotFoundError):
            if self._watchdog:
                return time.time() - (self._folder / "alive").stat().st_mtime > self._watchdog
        return False

    def _signal_group(self, number: int) -> None:
        assert self._child
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    def _record(self) -> None:
        if self._output.total:
            self._write_output(whole=True)
        if self._report_file.is_file():
            with self._report_file.open("rb") as file:
                report = file.read(LONGEST_REPORT)
            mask = self._masker.masked if len(report) < LONGEST_REPORT else self._masker.masked_so_far
            self._write("report", masked_report(report, mask))
        for name, text in self._notes.items():
            self._write(name, os.fsencode(text))
        with self._exit_file.open("wb", buffering=0) as file:
            file.write(b"%d" % (self._status or 0))

    def _write_output(self, whole: bool) -> None:
        with suppress(OSError):
            self._write("output", self._output.text(whole))
            self._written = self._output.total

    def _write(self, name: str, content: bytes) -> None:
        """So that a reader never finds half of it."""
        (partial := self._folder / "partial").write_bytes(content)
        partial.replace(self._folder / name)


def _run_by_shells(processes: list[psutil.Process], leader: int) -> set[int]:
    """A program's own helpers are left out, since they end with 0 whenever it dies."""
    shells, parents = set(), {}
    for process in processes:
        with suppress(psutil.Error):
            parents[process.pid] = process.ppid()
            shells |= {process.pid} if Path(process.exe()).name in SHELLS else set()
    found, level = set[int](), {leader}
    while level := {pid for pid, parent in parents.items() if parent in level & shells}:
        found |= level
    return found


def _has_yet_to_end(process: psutil.Process) -> bool:
    """A child of ours has not until its status is taken."""
    with suppress(psutil.Error):
        return is_alive(process) or (process.is_running() and process.ppid() == os.getpid())
    return False


def _ignores_stops(process: psutil.Process) -> bool:
    """Only Linux tells."""
    with suppress(OSError):
        if found := re.search(rb"^SigIgn:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_bytes(), re.M):
            return bool(int(found[1], 16) >> (signal.SIGTERM - 1) & 1)
    return not is_alive(process)
