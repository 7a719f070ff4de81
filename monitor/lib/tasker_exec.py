#!/usr/bin/env python3
"""Run a command, and report it to Tasker Console.

usage: tasker exec --scenario NAME [--task NAME] [--key KEY] [--after TASK]... -- COMMAND...
       tasker exec [--scenario NAME] [--key KEY] -- dbt build...
       tasker exec --send

  --scenario NAME   the job's name in the console; dbt has one of its own
  --task NAME       the step that this command is (default: the program's name)
  --key KEY         the run that it belongs to, such as the date (default: a new run)
  --after TASK      a step of the same run that it had to wait for; may be repeated
  --namespace NAME  the scenario's namespace (default: default)
  --send            send the reports that are waiting, and say whether the console takes them

Output, signals and the exit status pass through unchanged. Reports go to the installation on this
machine, or to the one that TASKER_URL and TASKER_TOKEN name. While that is away, they are kept.
"""

# This file is also used alone, on Python 3.9 or later. It stands between a job and its start, so
# what only the reporting process needs is imported there, and nothing of the console ever is.
from __future__ import annotations

import mmap
import os
import select
import signal
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any, BinaryIO, NoReturn

    Json = dict[str, Any]

HEARTBEAT_SECONDS, OUTPUT_SECONDS = 30, 5  # between two reports
WINDING_UP_SECONDS = 60  # a command that outlives Ctrl-C for longer has not ended because of it
KEPT_OUTPUT, RING, CHUNK = 64_000, 2**20, 2**16  # bytes
PASSED_ON = signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
DBT_COMMANDS = "build", "run", "test", "seed", "snapshot", "clone", "retry"
OTHER_DBT_COMMANDS = (
    "compile",
    "docs",
    "list",
    "ls",
    "parse",
    "run-operation",
    "show",
    "source",
    "deps",
    "debug",
)
DBT_MARK = "DBT_ENV_CUSTOM_ENV_tasker_job"  # dbt copies it into each line of its log, and its artifacts


def main(arguments: list[str], collector: list[str] | None = None) -> NoReturn:
    """`collector` is a command that takes local reports to a database that no process here serves."""
    options, command = parse(arguments)
    check_destination()
    if "send" in options:
        sys.exit(Outbox(collector).send_and_tell())
    dbt_arguments = None if "task" in options else arguments_of_dbt(command)
    job = {"id": os.urandom(16).hex(), **options, **surroundings(), "started_at": time.time()}
    environment = own_environment() | {"TASKER_JOB": job["id"]}
    if dbt_arguments:
        wanted = {"DBT_LOG_FORMAT_FILE": "json", "DBT_LOG_LEVEL_FILE": "debug"}
        environment = wanted | environment | {DBT_MARK: job["id"]}
    elif "scenario" in options:
        job.setdefault("task", os.path.basename(command[0]))
    elif os.path.basename(command[0]) in ("dbt", "dbt-ol"):  # such as `dbt deps`, which has nothing to show
        job = {}
    else:
        refuse("give --scenario, unless the command is dbt")
    dbt = Dbt(dbt_arguments, job["id"]) if dbt_arguments else None
    process = Process(command, environment)
    line = start_reporter(job, process, dbt, collector) if job else None
    status = process.wait()
    if line:
        hand_over(line, status, process.was_interrupted)
    process.copy_the_rest()
    leave_as(status)


def parse(arguments: list[str]) -> tuple[Json, list[str]]:
    """By hand, as argparse takes as long to load as Python does to start."""
    options: Json = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and (word := rest.pop(0)) != "--":
        name, has_value, value = word.removeprefix("--").partition("=")
        if word in ("-h", "--help"):
            print(__doc__)
            sys.exit(0)
        if name == "send":
            return {"send": True}, []
        if name not in ("scenario", "task", "key", "after", "namespace"):
            refuse(f"{word} is not an option; the command comes after --")
        if not has_value and rest[:1] in ([], ["--"]):
            refuse(f"--{name} needs a value")
        if not (value := value if has_value else rest.pop(0)):  # a variable that is not set stops no job
            continue
        if len(value) > 250:
            refuse(f"--{name} may have at most 250 characters")
        options[name] = [*options.get(name, ()), value] if name == "after" else value
    if not rest:
        refuse("give the command after --")
    return options, rest


def check_destination() -> None:
    url, token = os.environ.get("TASKER_URL"), os.environ.get("TASKER_TOKEN")
    if token and not url:
        warn("TASKER_TOKEN is set without TASKER_URL, so this reports to the installation on this machine")
    elif not token and (url or __name__ == "__main__") and not os.environ.get("TASKER_EXEC_FOLDER"):
        is_installed = os.environ.get("DATABASE_URL") or os.path.isdir(
            os.path.join(home_folder(), "postgres")
        )
        if not is_installed:
            warn(f"no console is installed in {home_folder()}; set both TASKER_URL and TASKER_TOKEN")


def arguments_of_dbt(command: list[str]) -> list[str] | None:
    """If it runs nodes. Something such as `uv run` may stand before dbt."""
    start = next(
        (at for at, it in enumerate(command) if os.path.basename(it) in ("dbt", "dbt-ol")), len(command)
    )
    words = command[start + 1 :]
    return words if command_of_dbt(words) in DBT_COMMANDS and not set(words) & {"-h", "--help"} else None


def command_of_dbt(words: list[str]) -> str | None:
    """Options may come before it, and a target may be called "test"."""
    free = (it for before, it in zip(["", *words], words) if before not in ("-t", "--target", "--profile"))
    return next((it for it in free if it in DBT_COMMANDS + OTHER_DBT_COMMANDS), None)


def surroundings() -> Json:
    """The innermost thing that runs this job."""
    ours = "TASKER_SCENARIO", "TASKER_RUN", "TASKER_TASK", "TASKER_TRY", "TASKER_NAMESPACE"
    airflows = (f"AIRFLOW_CTX_{it}" for it in ("DAG_ID", "DAG_RUN_ID", "TASK_ID", "TRY_NUMBER"))
    if outer := os.environ.get("TASKER_JOB"):
        return {"outer_job": outer}
    for names in ours, airflows:
        fields = zip(("scenario", "key", "task", "attempt", "namespace"), map(os.environ.get, names))
        inside = {field: value for field, value in fields if value}
        if "scenario" in inside and "task" in inside:
            return {"inside": inside}
    return {}


def own_environment() -> dict[str, str]:
    """Under cron's plain locale, Python sets LC_CTYPE for itself."""
    environment = dict(os.environ)
    if "LC_CTYPE" in environment and os.path.exists("/proc/self/environ"):
        with open("/proc/self/environ", "rb") as file:
            if b"\0LC_CTYPE=" not in b"\0" + file.read():
                del environment["LC_CTYPE"]
    return environment


def home_folder() -> str:
    if chosen := os.environ.get("TASKER_HOME"):
        return os.path.realpath(os.path.expanduser(chosen))
    if os.geteuid() == 0 and sys.platform == "linux":
        return "/var/lib/tasker-console"
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    return os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser(usual), "tasker-console")


def warn(text: str) -> None:
    try:
        os.write(2, os.fsencode(f"tasker exec: {text}\n"))
    except OSError:
        pass


def refuse(text: str) -> NoReturn:
    warn(f"{text}. See --help.")
    sys.exit(2)


# The command


class Tail:
    """The end of the output, in memory that the reporter shares. Writing to it never waits."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, RING + 8)

    @property
    def total(self) -> int:
        return int.from_bytes(self._memory[RING:], "big")

    def add(self, data: bytes) -> None:
        at = self.total % RING
        first, rest = data[: RING - at], data[RING - at :]
        self._memory[at : at + len(first)], self._memory[: len(rest)] = first, rest
        self._memory[RING:] = (self.total + len(data)).to_bytes(8, "big")

    def text(self, masker: Masker, whole: bool) -> str:
        import re

        total = self.total
        size, end = min(total, KEPT_OUTPUT + masker.longest, RING // 2), total % RING
        data = self._memory[RING + min(end - size, 0) : RING] + self._memory[max(end - size, 0) : end]
        data = masker.masked_from(data, masker.longest * (size < total))
        cut = f"… {total - KEPT_OUTPUT:,} bytes left out …\n" * (size < total)
        data = re.sub(rb"(://[^:/@\s]*:)[^/\s]+@", rb"\1***@", data if whole else masker.masked_so_far(data))
        return cut + data.decode(errors="replace")


class Process:
    """The command. It stays in our process group, and keeps our input and terminal."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.tail, self.pid = Tail(), 0
        self.has_terminal, self._interrupted_until = os.isatty(2), 0.0
        self._write_error: str | None = None
        self._targets: dict[int, int] = {}  # our stream for each that we read
        streams = self._open_streams()
        handled = [it for it in PASSED_ON if signal.getsignal(it) is not signal.SIG_IGN]
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
        self._woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGWINCH, lambda *_: self._copy_sizes())
        for number in handled:
            signal.signal(number, lambda number, _: self._pass_on(number))
        self._unstarted = self._start(command, environment, streams)
        for stream in set(streams.values()):
            os.close(stream)
        self._witness = self._start_witness()

    @property
    def was_interrupted(self) -> bool:
        return time.monotonic() < self._interrupted_until

    def wait(self) -> int:
        """Gives the exit status, or minus the signal's number."""
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        status = self._unstarted
        while status is None:
            self._copy(None)
            ended, how = os.waitpid(self.pid, os.WNOHANG)
            status = os.waitstatus_to_exitcode(how) if ended else None
        self.pid = 0
        for _ in range(RING // CHUNK):  # what it wrote last; something that it left behind may never stop
            if not self._copy(0):
                break
        if self._write_error:  # the command could not notice, and its output may be its work
            self.tail.add(os.fsencode(f"\nerror: its output could not be written: {self._write_error}\n"))
            warn(f"the output could not be written: {self._write_error}")
        return status or int(bool(self._write_error))

    def copy_the_rest(self) -> None:
        """What the command left running keeps its output, and nobody waits for it."""
        if self._targets and os.fork() == 0:
            close_all_but(self._woken, *self._targets, *self._targets.values())
            signal.set_wakeup_fd(-1)
            os.close(self._woken)
            self._woken = os.pipe()[0]
            while self._targets:
                self._copy(None)
            os._exit(0)

    def _open_streams(self) -> dict[int, int]:
        """Two that go to one place share a pipe, which keeps their order. A terminal stays a terminal."""
        streams: dict[int, int] = {}
        for target in [number for number, it in ((1, sys.stdout), (2, sys.stderr)) if it]:
            if target == 1 and is_a_file(1) and not (sys.stderr and os.path.sameopenfile(1, 2)):
                continue  # as in `pg_dump > shop.sql`: that is its work, and no output of ours to report
            if streams and os.path.sameopenfile(1, target):
                streams[target] = streams[1]
                continue
            source, streams[target] = open_terminal() if os.isatty(target) else os.pipe()
            self._targets[source] = target
        self._copy_sizes()
        return streams

    def _copy_sizes(self) -> None:
        for source, target in self._targets.items():
            if os.isatty(source) and os.isatty(target):
                import fcntl
                import termios

                fcntl.ioctl(source, termios.TIOCSWINSZ, fcntl.ioctl(target, termios.TIOCGWINSZ, bytes(8)))

    def _spawn(self, command: list[str], environment: Mapping[str, str], streams: dict[int, int]) -> int:
        return os.posix_spawnp(
            command[0],
            command,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in streams.items()],
            setsigmask=self._mask,
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # which Python ignores
        )

    def _start(self, command: list[str], environment: dict[str, str], streams: dict[int, int]) -> int | None:
        """Where it cannot, it does as a shell does."""
        try:
            self.pid = self._spawn(command, environment, streams)
        except (OSError, ValueError) as error:
            if getattr(error, "errno", 0) == 8:  # a script with no #! line
                return self._start(["/bin/sh", "-c", '"$0" "$@"', *command], environment, streams)
            message = f"cannot run {command[0]}: {getattr(error, 'strerror', error)}"
            self.tail.add(os.fsencode(message))
            warn(message)
            return 127 if isinstance(error, FileNotFoundError) else 126
        return None

    def _start_witness(self) -> tuple[int, int] | None:
        """An idle process in our group. It ends with us, or of a signal that the whole group got."""
        (its_input, ours), (watched, its_output) = os.pipe(), os.pipe()
        try:
            streams = {0: its_input, 1: its_output, 2: its_output}
            self._spawn(["/bin/sh", "-c", "ulimit -c 0; exec cat"], {"PATH": os.defpath}, streams)
        except OSError:
            return None
        finally:
            os.close(its_input)
            os.close(its_output)
        return ours, watched

    def _pass_on(self, number: int) -> None:
        """Once only: a second Ctrl-C or SIGTERM makes many programs skip their cleaning up."""
        witness, reached_all = self._witness, False
        if number == signal.SIGINT:
            self._interrupted_until = time.monotonic() + WINDING_UP_SECONDS
        if witness and select.select([witness[1]], [], [], 0.05)[0]:
            reached_all, self._witness = not os.read(witness[1], CHUNK), self._start_witness()
        try:
            if self.pid and not (reached_all and os.getpgid(self.pid) == os.getpgrp()):
                os.kill(self.pid, number)
        except OSError:
            pass

    def _copy(self, timeout: float | None) -> bool:
        ready = select.select([self._woken, *self._targets], [], [], timeout)[0]
        for source in ready:
            try:
                data = os.read(source, CHUNK)
            except OSError:  # a terminal has closed
                data = b""
            if source in self._targets and not self._write(self._targets[source], data):
                data = b""
            if not data and source in self._targets:
                del self._targets[source]
                os.close(source)
        return bool(ready)

    def _write(self, target: int, data: bytes) -> bool:
        """False if our reader has gone, which the command must find too."""
        self.tail.add(data)
        try:
            write_all(target, data)
        except BrokenPipeError:
            return False
        except OSError as error:
            self._write_error = self._write_error if os.isatty(target) else error.strerror
        return True


def is_a_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def open_terminal() -> tuple[int, int]:
    import termios

    ours, theirs = os.openpty()
    settings = termios.tcgetattr(theirs)
    settings[1] &= ~termios.OPOST  # the real one does that
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    return ours, theirs


def write_all(target: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(target, data) :]
        except BlockingIOError:
            select.select([], [target], [])


def close_all_but(*kept: int) -> None:
    """Or whoever waits for our output to end, or for a lock that we were given, would wait for us."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for number in {0, 1, 2} - {nowhere, *kept}:
        os.dup2(nowhere, number)
    opened = map(int, os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else range(256)
    for number in set(opened) - {0, 1, 2, *kept}:
        os.closerange(number, number + 1)


def leave_as(status: int) -> NoReturn:
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


# The reporter: a process of its own, so that neither the console nor a fault here can hold up the job


def start_reporter(
    job: Json, process: Process, dbt: Dbt | None, collector: list[str] | None
) -> tuple[int, int] | None:
    """Gives the pipes to it and from it."""
    (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
    # A container or a service ends with us, and takes the reporter along.
    is_doomed = 1 in (os.getpid(), os.getppid())
    try:
        if os.fork() == 0:
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                for number in (*PASSED_ON, signal.SIGCHLD, signal.SIGWINCH):
                    signal.signal(number, signal.SIG_DFL)
                close_all_but(its_input, its_output, *(dbt.descriptors if dbt else ()))
                Reporter(job, process, dbt, Outbox(collector)).run(its_input, its_output, is_doomed)
            finally:
                os._exit(0)
    except OSError as error:
        warn(f"this job is not reported: {error}")
        return None
    os.close(its_input)
    os.close(its_output)
    return to_it, from_it


def hand_over(line: tuple[int, int], status: int, was_interrupted: bool) -> None:
    """Waits until the last report is safe. The reporter says so at once if the console is away."""
    try:
        os.write(line[0], b"%d %f %d" % (status, time.time(), was_interrupted))
        if select.select([line[1]], [], [], 10)[0] and (trouble := os.read(line[1], CHUNK).strip()):
            warn(trouble.decode(errors="replace"))
    except OSError:
        pass


class Reporter:
    """Each report tells all that is known of the job, so only the latest has to arrive."""

    def __init__(self, job: Json, process: Process, dbt: Dbt | None, outbox: Outbox) -> None:
        self._job, self._process, self._dbt, self._outbox = job, process, dbt, outbox
        self._masker = Masker(os.environ)
        if dbt:
            dbt.masker = self._masker
        self._number, self._told_at, self._told_output = 0, 0.0, 0

    def run(self, news: int, answer: int, is_doomed: bool) -> None:
        pause = 0.05
        while not select.select([news], [], [], pause)[0]:
            pause, since = self._dbt.pause if self._dbt else 1, time.monotonic() - self._told_at
            has_output = self._process.tail.total > self._told_output and since >= OUTPUT_SECONDS
            has_nodes = self._dbt and self._dbt.follow()
            if has_nodes or has_output or since >= HEARTBEAT_SECONDS or not self._number:
                self._tell()
                self._outbox.send_soon()
        self._end(os.read(news, CHUNK).split())
        self._tell()
        if is_doomed or self._outbox.has_answered:
            self._outbox.send_soon(patience=5 if self._dbt else 1)
        # A job's output is its own, so only a person at a terminal is told that the console refuses.
        trouble = self._outbox.trouble or self._outbox.refusal * self._process.has_terminal
        try:
            os.write(answer, trouble.encode(errors="replace") + b"\n")
        except BrokenPipeError:
            pass
        self._outbox.linger()

    def _end(self, said: list[bytes]) -> None:
        if said:
            self._job |= {
                "exit_status": int(said[0]),
                "finished_at": float(said[1]),
                "interrupted": said[2] == b"1",
            }
        else:  # SIGKILL is the one signal that could not be passed on
            self._job |= {"lost": True, "finished_at": time.time()}
            send_signal(self._process.pid, signal.SIGKILL)
        if self._dbt:
            self._dbt.finish()

    def _tell(self) -> None:
        tail, has_ended = self._process.tail, "finished_at" in self._job
        self._number, self._told_at, self._told_output = self._number + 1, time.monotonic(), tail.total
        report = self._job | {"number": self._number, "at": time.time(), "host": os.uname().nodename}
        report["output"] = tail.text(self._masker, has_ended)
        if self._dbt:
            report["dbt"] = self._dbt.account()
            if has_ended or not self._outbox.has_manifest():
                report["manifest"] = self._dbt.manifest
        self._outbox.put(report)


class Outbox:
    """A folder of reports. The installation on this machine takes them, and any other is sent them."""

    KEPT_DAYS, LINGERING_SECONDS, LONGEST_PAUSE, TIMEOUT = 30, 86_400, 15, 20

    def __init__(self, collector: list[str] | None) -> None:
        self._token = os.environ.get("TASKER_TOKEN", "").strip()
        self._url = os.environ.get("TASKER_URL", "").strip().rstrip("/") if self._token else ""
        self._collector = collector
        self.folder = os.environ.get("TASKER_EXEC_FOLDER") or os.path.join(home_folder(), "reports")
        if self._url:
            name = "".join(it if it.isalnum() else "-" for it in self._url)[:200]
            self.folder = os.path.join(home_folder(), f"reports-for-{name}")
        self.has_answered, self._has_failed, self.trouble, self.refusal = False, False, "", ""
        self._last, self._last_has_manifest, self._gave_manifest = "", False, False
        self._not_ours: set[str] = set()  # another token has to send these, or something about them fails
        self._sender: Any = None

    def has_manifest(self) -> bool:
        """Whether a report that had it has been taken."""
        self._gave_manifest |= self._last_has_manifest and not os.path.exists(self._last)
        return self._gave_manifest

    def put(self, report: Json) -> None:
        import json

        name = f"{report['started_at']:.6f}-{report['id']}-{report['number']:09}.json"
        try:
            self._make_folder()
            path = os.path.join(self.folder, name)
            with open(os.open(f"{path}.part", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(json.dumps(report, separators=(",", ":")))
            os.replace(f"{path}.part", path)
        except OSError as error:
            self.trouble = f"this job is not reported: {error}. Set TASKER_HOME to a folder that it may write"
            return
        remove(self._last)
        self._last, self._last_has_manifest, self.trouble = path, bool(report.get("manifest")), ""

    def waiting(self) -> list[str]:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        paths = (os.path.join(self.folder, it) for it in sorted(names) if it.endswith(".json"))
        return [it for it in paths if it not in self._not_ours]

    def send_soon(self, patience: float = 0) -> None:
        """Beside the reporter's own work. After a failure, it tries again by itself."""
        if not (self._url or self._collector):
            return
        import threading

        if self._sender is None:
            self._wanted = threading.Event()
            self._sender = threading.Thread(target=self._keep_sending, daemon=True)
            self._sender.start()
        self._wanted.set()
        until, self._has_failed = time.monotonic() + patience * bool(self._url), False
        while os.path.exists(self._last) and not self._has_failed and time.monotonic() < until:
            time.sleep(0.001)

    def linger(self) -> None:
        """One process on the machine stays to send what is left. After a day, the next job does."""
        pause, until, lock = 0.5, time.monotonic() + self.LINGERING_SECONDS, None
        while (self._url or self._collector) and self.waiting() and time.monotonic() < until:
            try:
                self._send_all()
            except OSError:
                lock = lock or self._lock("lingering", wait=False)
                if self.refusal or not lock:
                    return
                time.sleep(pause := min(2 * pause, self.LONGEST_PAUSE))

    def send_and_tell(self) -> int:
        try:
            self._make_folder()
            count = len(self.waiting())
            if self._url:
                self._request(None)
            self._send_all()
        except OSError as error:
            warn(f"{error}. Reports that are waiting in {self.folder}: {len(self.waiting())}")
            return 1
        if self._url or self._collector:
            print(f"The console takes reports. Sent now: {count - len(self.waiting()) - len(self._not_ours)}")
        else:
            print(f"No TASKER_URL and TASKER_TOKEN, so reports are for the console of {home_folder()}.")
            print(f"Waiting for its server, or its next command: {count}")
        if self._not_ours:
            warn(f"reports that were refused, and are kept in {self.folder}: {len(self._not_ours)}")
        return int(bool(self._not_ours))

    def _make_folder(self) -> None:
        try:
            for folder in os.path.dirname(self.folder), self.folder:
                os.makedirs(folder, 0o700, exist_ok=True)
        except OSError:
            if not self._url:
                raise
            self.folder = temporary_folder(os.path.basename(self.folder))  # a container's user has no home

    def _keep_sending(self) -> None:
        failures = 0
        while True:
            self._wanted.wait(min(2**failures / 2, self.LONGEST_PAUSE) if failures else None)
            self._wanted.clear()
            try:
                self._send_all()
                failures = 0
            except OSError:
                failures, self._has_failed, self.has_answered = min(failures + 1, 10), True, False

    def _send_all(self) -> None:
        """The oldest first, as a step without a key joins the run of the one before."""
        if not self.waiting():
            return
        lock = self._lock("sending", wait=True)
        assert lock
        with lock:
            if not self._url:
                self._collect()
                return
            for path in self.waiting():
                try:
                    with open(path, "rb") as file:
                        is_old = time.time() - os.fstat(file.fileno()).st_mtime > self.KEPT_DAYS * 86_400
                        data = file.read()
                except FileNotFoundError:  # a later report has taken its place
                    continue
                if is_old or self._request(data):
                    remove(path)
                else:
                    self._not_ours.add(path)
                    self._has_failed = True

    def _collect(self) -> None:
        import subprocess

        first = self.waiting()[:1]
        time.sleep(1)
        if self._collector and first == self.waiting()[:1] != [] and subprocess.call(self._collector):
            raise OSError("the database does not answer")

    def _request(self, report: bytes | None) -> bool:
        """Without a report, it only asks whether it may send. Gives False if this one has to wait."""
        import gzip
        import http.client
        import json
        import urllib.request

        # No redirect is followed, and no proxy sees plain HTTP: either would take the token elsewhere.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        if self._url.startswith("https:"):
            opener.add_handler(urllib.request.ProxyHandler(urllib.request.getproxies_environment()))
            opener.add_handler(urllib.request.HTTPSHandler())
        elif not self._url.startswith("http://"):
            self._give_up("TASKER_URL should look like https://tasker.example.com")
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        body = report and gzip.compress(report, 1)
        try:
            request = urllib.request.Request(f"{self._url}/api/v1/reports/", body, headers)
            request.add_header("Content-Encoding", "gzip")
            with opener.open(request, timeout=self.TIMEOUT) as reply:
                status, text = reply.status, reply.read(500).decode(errors="replace")
        except ValueError:  # its message would quote the token
            self._give_up("TASKER_URL or TASKER_TOKEN holds a character that it may not")
        except (OSError, http.client.HTTPException) as error:
            raise OSError(f"cannot reach {self._url}: {getattr(error, 'reason', error)}") from None
        said = f"{self._url} answers {status}" + (f" {text}" if text.startswith("{") else "")
        if status == 413 and report and b'"manifest":{' in report:  # for a proxy's limit
            return self._request(json.dumps(json.loads(report) | {"manifest": None}).encode())
        is_its_own_fault = status in (400, 403, 413, 500)
        self.has_answered, self.refusal = status == 202, said * (is_its_own_fault or status == 422)
        if status == 401 or (is_its_own_fault and report is None):
            self._give_up(said)
        if status not in (202, 422) and not is_its_own_fault:
            raise OSError(said)
        return not is_its_own_fault

    def _give_up(self, reason: str) -> NoReturn:
        self.refusal = reason
        raise OSError(reason)

    def _lock(self, name: str, wait: bool) -> BinaryIO | None:
        import fcntl

        file = open(os.path.join(self.folder, f".{name}"), "ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            file.close()
            return None
        return file


def temporary_folder(name: str) -> str:
    folder = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"tasker-{os.geteuid()}-{name}")
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.geteuid():
        raise PermissionError(f"{folder} is another user's")
    return folder


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass


def send_signal(pid: int, number: int) -> None:
    try:
        if pid:
            os.kill(pid, number)
    except OSError:
        pass


# dbt


class Dbt:
    """Follows one invocation through dbt's JSON log, and tells of it in the shape of run_results.json."""

    EVENTS = (
        *("MainReportVersion", "ArtifactWritten", "ConcurrencyLine", "EndOfRunSummary"),
        *("NodeStart", "NodeFinished", "LogHookStartLine", "LogHookEndLine"),
    )
    LISTS = {  # by their names in run_results.json
        "select": ("--select", "-s", "--models", "--model", "-m"),
        "exclude": ("--exclude",),
        "resource_types": ("--resource-type", "--resource-types"),
        "exclude_resource_types": ("--exclude-resource-type", "--exclude-resource-types"),
    }
    VALUES = {"target": ("--target", "-t"), "selector": ("--selector",), "sample": ("--sample",)}
    FLAGS = {
        "full_refresh": ("--full-refresh", "-f"),
        "empty": ("--empty",),
        "fail_fast": ("--fail-fast", "-x"),
    }
    NODE_FIELDS = "name", "version", "original_file_path", "package_name", "fqn", "tags"
    RESULT_FIELDS = "unique_id", "status", "timing", "execution_time", "message"

    def __init__(self, words: list[str], mark: str) -> None:
        """Before dbt starts, so that no line of its log is missed."""
        self._words, self._mark = words, mark
        self._folder = os.path.abspath(self._setting("project-dir") or self._nearest_project())
        self._log_path = os.path.join(self._path_of("log-path", "logs"), "dbt.log")
        self._target = self._path_of("target-path", "target")
        self._log, self._rest = self._open_log(os.SEEK_END), b""
        self._facts: Json = {}
        self._results: dict[str, Json] = {}
        self._open: dict[str, int] = {}  # each batch of a microbatch model starts it again
        self._artifact: Json | None = None
        self.manifest: Json | None = None
        self.masker: Masker | None = None

    @property
    def descriptors(self) -> list[int]:
        return [self._log.fileno()] if self._log else []

    @property
    def pause(self) -> float:
        """Between two looks at the log. A report costs the console more the larger its run is."""
        return 0.8 if (self._facts.get("node_count") or 0) > 100 else 0.3

    def follow(self) -> bool:
        """Tells whether there is news. Whatever dbt writes, the job's own end is still reported."""
        try:
            if not self._facts:
                self._begin()
            events = list(self._events())
            for event in events:
                self._take(event["info"], event["data"])
        except (OSError, LookupError, TypeError, AttributeError):
            return True
        return bool(events)

    def finish(self) -> None:
        self.follow()
        found = read_json(os.path.join(self._target, "run_results.json"))
        metadata = found.get("metadata", {})
        if metadata.get("env", {}).get("tasker_job") == self._mark:
            self._artifact = self._slim_results(found)
            self._facts["invocation_id"] = metadata.get("invocation_id")
            self.manifest = self.manifest or self._read_manifest()

    def account(self) -> Json:
        return self._facts | {"results": list(self._results.values()), "artifact": self._artifact}

    def _begin(self) -> None:
        args: Json = {"which": command_of_dbt(self._words)}
        for name, options in (self.LISTS | self.VALUES | self.FLAGS).items():
            values = self._values(*options) if set(options) & self._options else self._variable(name)
            if name in self.FLAGS:
                is_on = set(options) & self._options or "".join(values).lower() in ("1", "true", "t", "yes")
                args[name] = bool(is_on) and f"--no-{options[0][2:]}" not in self._options
            else:
                args[name] = values if name in self.LISTS else next(iter(values), None)
        args["indirect_selection"] = self._setting("indirect-selection")
        self._facts = {"project": self._in_project_file("name"), "args": args}
        if args["which"] == "retry":  # it is about to overwrite these
            state = os.path.join(self._folder, self._setting("state") or self._target)
            if earlier := read_json(os.path.join(state, "run_results.json")):
                self._facts["retried"] = self._slim_results(earlier)

    def _events(self) -> Iterator[Json]:
        import json
        import re

        wanted = re.compile(rf'"name": ?"(?:{"|".join(self.EVENTS)})"'.encode())
        while log := self._log or self._open_log(os.SEEK_SET):
            self._log = log
            try:
                is_rotated = not os.path.samestat(os.fstat(log.fileno()), os.stat(self._log_path))
            except FileNotFoundError:
                is_rotated = False
            *lines, self._rest = (self._rest + log.read()).split(b"\n")
            for line in lines:
                if wanted.search(line) and self._mark.encode() in line:
                    try:
                        yield json.loads(line)
                    except ValueError:  # another dbt wrote into it
                        continue
            if not is_rotated:
                return
            log.close()
            self._log, self._rest = None, b""

    def _take(self, info: Json, data: Json) -> None:
        name, node = info["name"], data.get("node_info", {})
        self._facts |= {"invocation_id": info["invocation_id"], "env": self._names_in(info.get("extra"))}
        if name == "ArtifactWritten" and data["artifact_type"] == "WritableManifest":
            self._target = os.path.dirname(os.path.join(self._folder, data["artifact_path"]))
        elif name == "ConcurrencyLine":
            counts = {"threads": data.get("num_threads"), "node_count": data.get("node_count")}
            self._facts |= {"started_at": info["ts"], **counts}
            self.manifest = self._read_manifest()
        elif name == "EndOfRunSummary":
            self._facts["interrupted"] = data.get("keyboard_interrupt", False)
        elif node and node.get("materialized") != "ephemeral":
            self._take_node(node["unique_id"], name.endswith(("Start", "StartLine")), node, data, info["ts"])

    def _take_node(self, name: str, is_start: bool, node: Json, data: Json, at: str) -> None:
        depth = self._open[name] = max(self._open.get(name, 0) + (1 if is_start else -1), 0)
        timing = [{"started_at": node.get("node_started_at") or at}]
        if is_start and depth == 1:
            self._results[name] = {"unique_id": name, "status": "running", "timing": timing}
        elif not depth:
            result = data.get("run_result") or {"status": node["node_status"]}
            timing = result.get("timing_info") or [timing[0] | {"completed_at": at}]
            self._results[name] = self._slim_result(result | {"unique_id": name, "timing": timing})

    def _slim_result(self, result: Json) -> Json:
        slim = {key: result.get(key) for key in self.RESULT_FIELDS}
        message = slim["message"]
        if isinstance(message, str):
            text = self.masker.masked(message.encode(errors="replace")).decode() if self.masker else message
            message = text if len(text) < 8000 else text[:4000] + text[-4000:]
        return slim | {"message": message, "batch_results": bool(result.get("batch_results"))}

    def _slim_results(self, found: Json) -> Json:
        """Without the SQL, and without --vars, which may hold secrets."""
        names = "which", "indirect_selection", *self.LISTS, *self.VALUES, *self.FLAGS
        args = {name: it for name, it in found.get("args", {}).items() if name in names}
        results = [self._slim_result(it) for it in found.get("results", ())]
        metadata = found.get("metadata", {})
        metadata["env"] = self._names_in(metadata.get("env"))
        return {
            "metadata": metadata,
            "elapsed_time": found.get("elapsed_time"),
            "args": args,
            "results": results,
        }

    def _names_in(self, variables: Json | None) -> Json:
        """Of the user's DBT_ENV_CUSTOM_ENV_*, only those that name the Airflow task."""
        return {name: it for name, it in (variables or {}).items() if name.lower().startswith("airflow_")}

    def _read_manifest(self) -> Json | None:
        found = read_json(os.path.join(self._target, "manifest.json"))
        if found.get("metadata", {}).get("invocation_id") != self._facts["invocation_id"]:
            return None
        nodes = {name: self._slim_node(node) for name, node in found.get("nodes", {}).items()}
        found["metadata"].pop("env", None)
        return {key: found.get(key) for key in ("metadata", "parent_map", "selectors", "groups")} | {
            "nodes": nodes
        }

    def _slim_node(self, node: Json) -> Json:
        config = node.get("config") or {}
        settings = {key: config.get(key) for key in ("group", "materialized", "enabled")}
        meta = {"owner": (config.get("meta") or node.get("meta") or {}).get("owner")}
        code = "…" * bool(str(node.get("raw_code", "…")).strip())  # dbt passes over an empty model
        return {key: node.get(key) for key in self.NODE_FIELDS} | {
            "config": settings,
            "meta": meta,
            "raw_code": code,
        }

    @property
    def _options(self) -> set[str]:
        return {it.partition("=")[0] for it in self._words if it.startswith("-")}

    def _values(self, *options: str) -> list[str]:
        found, is_wanted = [], False
        for word in self._words:
            if word.startswith("-"):
                option, _, word = word.partition("=")
                is_wanted = option in options
            if is_wanted and word:
                found.append(word)
        return found

    def _variable(self, name: str) -> list[str]:
        if name in ("select", "exclude", "selector"):
            return []
        name = name.upper().replace("-", "_")
        return [it for it in (os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}"),) if it]

    def _setting(self, name: str) -> str | None:
        return next(iter(self._values(f"--{name}") or self._variable(name)), None)

    def _nearest_project(self) -> str:
        folder = os.getcwd()
        while not os.path.exists(os.path.join(folder, "dbt_project.yml")) and folder != "/":
            folder = os.path.dirname(folder)
        return folder

    def _in_project_file(self, key: str) -> str | None:
        try:
            with open(os.path.join(self._folder, "dbt_project.yml"), encoding="utf-8-sig") as file:
                values = [it.partition(":")[2] for it in file if it.startswith(f"{key}:")]
        except (OSError, ValueError):
            return None
        return values[0].partition(" #")[0].strip().strip("'\"") if values else None

    def _path_of(self, setting: str, usual: str) -> str:
        chosen = self._setting(setting)
        if chosen and setting == "log-path":  # only this one starts from where dbt is run
            return os.path.abspath(chosen)
        return os.path.join(self._folder, chosen or self._in_project_file(setting) or usual)

    def _open_log(self, whence: int) -> BinaryIO | None:
        try:
            log = open(self._log_path, "rb", buffering=0)
            log.seek(0, whence)
        except OSError:
            return None
        return log


def read_json(path: str) -> Json:
    import json

    try:
        with open(path, "rb") as file:
            found = json.load(file)
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


# Secrets. The console masks the output of the tasks that it runs with this too.

MASK = b"***"
LIKE_A_WORD = rb".{1,5}|[a-z]{1,10}|[0-9]{1,8}"  # it may well be part of an ordinary one
SECRET_NAME = (
    r"(?i)DBT_ENV_SECRET.*"
    r"|.*(PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD|SECRET|TOKEN|(API|ACCESS|ACCOUNT|PRIVATE|SECRET)_?KEY)"
)
SWITCHES = frozenset({"", "0", "1", "true", "false", "yes", "no", "on", "off"})
KEYWORD = r"(?:\w*password|pwd|\w*(?:account|access)key)"
# Each goes with some text that it needs, which spares most jobs the time to compile it.
PASSWORDS = (
    ("@", r"://[^:/\s]*:(?!\d+/)([^@]+)@"),
    ("@", r"://[^:/\s]*:([^/\s]+)@"),  # with an @ of its own
    ("@", r"://[^:/\s]*:[^@/\s]*@([^/\s]+)@"),  # whose rest libpq takes for the host
    ("@", r"https?://([\w-]{20,})@"),
    ("@", r"^[\w.-]+:(\S+)@(?:tcp|unix)\("),
    ("password", r"(?i)[?&]\w*password=([^&]+)"),
    ("=", rf"(?i)(?:^|;) *{KEYWORD} *= *(?:{{([^}}]+)}}|([^;]+))"),
    ("password", r"(?:^|\s)\w*password\s*=\s*(?:'((?:\\.|[^'\\])+)'|((?:\\.|[^\s'\\{])(?:\\.|\S)*))"),
    ("password", r'"password"\s*:\s*"((?:\\.|[^"\\])+)"'),
)


class Masker:
    """Finds the secrets in an environment, and takes them out of what is printed there."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        import re

        spellings = {os.fsencode(it) for secret in _secrets(environment) for it in _spellings(secret) if it}
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(_pattern, self._secrets)) or b"(?!)")
        self.longest = max(map(len, self._secrets), default=0)

    def masked(self, text: bytes) -> bytes:
        return self._pattern.sub(MASK, text) if self._secrets else text

    def masked_so_far(self, text: bytes) -> bytes:
        """For text that goes on: its end is left out where that may be the beginning of a secret."""
        for start in range(max(len(text) - self.longest, 0), len(text)):
            rest = text[start:]
            if any(len(secret) > len(rest) and secret.startswith(rest) for secret in self._secrets):
                return self._masked_between(text, 0, start)
        return self.masked(text)

    def masked_from(self, text: bytes, start: int) -> bytes:
        """What lies before `start` only shows whether a secret reaches across it."""
        return self._masked_between(text, start, len(text))

    def _masked_between(self, text: bytes, start: int, end: int) -> bytes:
        parts = []
        for found in self._pattern.finditer(text):
            if found.end() > start and found.start() < end:
                parts += [text[start : found.start()], MASK]
                start = found.end()
        return b"".join([*parts, text[start:end]])


def _secrets(environment: Mapping[str, str]) -> Iterator[str]:
    import re

    for name, value in environment.items():
        if re.fullmatch(SECRET_NAME, name) and value.lower() not in SWITCHES:
            yield value
        for pattern in (it for needed, it in PASSWORDS if needed in value.lower()):
            yield from (found[found.lastindex or 0] for found in re.finditer(pattern, value))


def _spellings(secret: str) -> Iterator[str]:
    """As a URL, a shell, a traceback, JSON and a report would write it."""
    import json
    import re
    from urllib.parse import quote, quote_plus, unquote

    for plain in {secret, unquote(secret), re.sub(r"\\(.)", r"\1", secret)}:
        raw = os.fsencode(plain)
        yield from (plain, quote(raw), quote(raw, safe=""), quote_plus(raw), " ".join(plain.split()))
        yield from (plain.replace("'", r"'\''"), re.sub(r"[^\w%+./:=@-]", r"\\\g<0>", plain))
        yield from (repr(plain)[1:-1], repr(f'"{plain}')[2:-1], repr(raw)[2:-1], json.dumps(plain)[1:-1])


def _pattern(secret: bytes) -> bytes:
    import re

    if not re.fullmatch(LIKE_A_WORD, secret):
        return re.escape(secret)
    # A colour code ends in a letter, and so does mysql's -p, but neither is part of a word.
    return rb"(?:(?<![A-Za-z0-9])|(?<=[0-9]m)|(?<= -p))%s(?![A-Za-z0-9])" % re.escape(secret)


if __name__ == "__main__":
    main(sys.argv[1:])
