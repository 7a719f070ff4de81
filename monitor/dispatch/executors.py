"""Where attempts run: as processes on this machine, or on Celery's workers."""

import hashlib
import selectors
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from django.conf import settings
from psycopg.conninfo import conninfo_to_dict
from pydantic import TypeAdapter

from monitor.dispatch.running.job import Job
from monitor.dispatch.running.launcher import Launcher
from monitor.dispatch.running.process import SPOOLS, Process
from monitor.dispatch.running.strays import kill_strays
from monitor.documents.states import End
from monitor.lib.postgres import fetch_prepared
from monitor.lib.topics import PAGES, Topic
from monitor.models import Execution

JOB, END = TypeAdapter(Job), TypeAdapter(End)
SAVE_OUTPUT = f"""
WITH saved AS (
    INSERT INTO monitor_output (attempt_id, run_id, text)
    SELECT attempt_id, run_id, %(text)s FROM monitor_execution WHERE token = %(token)s FOR KEY SHARE
    ON CONFLICT (attempt_id) DO UPDATE SET text = excluded.text
)
SELECT pg_notify('{PAGES}', '{Topic.OUTPUT}-' || task_id) FROM monitor_execution WHERE token = %(token)s
"""


def own_spool(name: str) -> Path:
    """Each database has its own, since whoever sweeps a spool stops the attempts that its database lacks."""
    conninfo = conninfo_to_dict(settings.TASKER_DIRECT_DATABASE_URL)
    database = hashlib.sha256(repr([conninfo.get(it) for it in ("host", "port", "dbname")]).encode())
    spool = Path(settings.TASKER_HOME, SPOOLS, f"{name}-{database.hexdigest()[:8]}")
    spool.mkdir(mode=0o700, parents=True, exist_ok=True)
    return spool


class LocalExecutor:
    """It outlasts the dispatcher's connection, since its processes do."""

    def __init__(self) -> None:
        self.host, self.spool = socket.gethostname(), own_spool("dispatcher")
        self.selector, self._launcher = selectors.DefaultSelector(), Launcher(self.spool)
        self.processes: dict[str, Process] = {}
        self._starting: list[Process] = []
        self._exited: set[str] = set()

    def prepare(self, job: Job) -> None:
        process = self.processes[job.token] = Process(job, self.spool)
        process.prepare()
        process.load(self._launcher)

    def launch(self, token: str) -> None:
        process = self.processes[token]
        process.launch()
        self._starting.append(process)

    def catch_up(self) -> None:
        """Waits for the launched ones to start. Those that end meanwhile then share one round."""
        for process in self._starting:
            process.wait_until_started()
            if process.line:
                self.selector.register(process.line, selectors.EVENT_READ, process)
            else:
                self._exited.add(process.job.token)
        self._starting = []

    def adopt(self, execution: Execution, job: Job) -> bool:
        """Follows an attempt that was started on this machine, by whichever dispatcher."""
        process = self.processes.get(job.token) or Process(job, Path(execution.spool))
        if execution.by_worker or execution.host != self.host or not process.folder.is_dir():
            return False
        self.processes[job.token] = process
        if not process.was_launched:
            if not process.line:
                process.load(self._launcher)
            self.launch(job.token)
        return True

    def wait(self, seconds: float) -> None:
        """Until a process ends, or anything else in the selector has news."""
        self.catch_up()
        for key, _ in self.selector.select(0 if self._exited else seconds):
            if isinstance(process := key.data, Process):
                self.selector.unregister(key.fileobj)
                process.hang_up()
                self._exited.add(process.job.token)

    def ends(self, thoroughly: bool) -> list[End]:
        """Processes that another dispatcher started have no line, so only a thorough look finds their end."""
        tokens, self._exited = self.processes.keys() & (self.processes if thoroughly else self._exited), set()
        return [end for token in tokens if (end := self.processes[token].end())]

    def tend(self, cancelled: set[str]) -> None:
        for token, process in self.processes.items():
            if token in cancelled:
                process.cancel()
            if (text := process.new_output()) is not None:
                fetch_prepared(SAVE_OUTPUT, {"text": text, "token": token})

    def forget(self, token: str) -> None:
        if process := self.processes.pop(token, None):
            process.forget()

    def sweep(self) -> None:
        """Stops and clears away the attempts that no longer count, as when another machine gave them up."""
        folders = {it.name for it in self.spool.iterdir() if _is_settled(it)} | self.processes.keys()
        for token in folders - set(
            Execution.objects.filter(token__in=folders).values_list("token", flat=True)
        ):
            (self.processes.pop(token, None) or Process(Job(token, "", {}), self.spool)).forget()


def _is_settled(folder: Path) -> bool:
    """A folder is made a moment before its attempt is committed, and launched only after."""
    try:
        return (folder / "pid").exists() or time.time() - folder.stat().st_mtime > 3600
    except FileNotFoundError:
        return False


class RemoteAttempts:
    """Those that run where this dispatcher cannot see them. Their rows are all that it knows of them."""

    def __init__(self, send: Callable[[str], None] | None) -> None:
        self._send, self._since = send, time.monotonic()
        self._jobs: dict[str, Job] = {}
        self._sent_at: dict[str, float] = {}

    def follow(self, job: Job, unclaimed: bool) -> None:
        self._jobs[job.token] = job
        if unclaimed:
            self._hand_out(job.token)

    def ends(self) -> list[End]:
        if not self._jobs:
            return []
        lease, now, ends = settings.TASKER_LEASE_SECONDS, datetime.now(UTC), []
        rows = fetch_prepared(
            "SELECT token, host, cancelled, result::text, date_part('epoch', now() - heard_at)"
            " FROM monitor_execution WHERE token = ANY (%s::text[])",
            [list(self._jobs)],
        )
        for token, host, cancelled, result, silence in rows:
            if result:
                end = END.validate_json(result)
                # A worker's clock may be ahead, and a child must not seem to start before its parent's end.
                end.finished_at = min(end.finished_at, now)
                end.started_at = end.started_at and min(end.started_at, now)
                ends.append(end)
            elif not host and (cancelled or not self._send) and self._withdraw(token):
                ends.append(End(token, "lost", now, now, "No worker took it."))
            elif not host and time.monotonic() - self._sent_at.get(token, 0) > lease:
                self._hand_out(token)
            # After an outage of the database, nobody could have been heard from.
            elif host and min(silence, time.monotonic() - self._since) > lease:
                kill_strays(self._jobs[token], self._jobs[token].number)
                ends.append(End(token, "lost", now, message=f"Nothing has been heard of it from {host}."))
        return ends

    def forget(self, token: str) -> None:
        self._jobs.pop(token, None)
        self._sent_at.pop(token, None)

    def _hand_out(self, token: str) -> None:
        """A message may be lost with its broker or its worker. One that comes twice is taken once."""
        if self._send:
            self._send(token)
            self._sent_at[token] = time.monotonic()

    def _withdraw(self, token: str) -> bool:
        return bool(Execution.objects.filter(token=token, host="").update(host="nobody"))
