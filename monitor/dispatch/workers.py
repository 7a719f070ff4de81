"""Celery: the broker carries only an attempt's token. The job, and the result, go through the database."""

import select
import socket
import threading
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import psycopg
from django.conf import settings

from monitor.dispatch.executors import END, JOB, SAVE_OUTPUT, own_spool
from monitor.dispatch.running.launcher import Launcher
from monitor.dispatch.running.process import Process
from monitor.documents.states import End
from monitor.lib.postgres import direct_connection
from monitor.lib.refusals import Refusal
from monitor.lib.topics import DISPATCHER, Topic
from monitor.services.service import Service

if TYPE_CHECKING:
    from celery import Celery

QUEUE, TASK = "tasker", "tasker.attempt"
BEAT_SECONDS = 0.5
INSTALL = 'run `pip install ".[celery]"` in a clone'

CLAIM = """
UPDATE monitor_execution SET host = %s, spool = %s, heard_at = now()
WHERE token = %s AND host = '' AND NOT cancelled RETURNING job::text
"""
BEAT = "UPDATE monitor_execution SET heard_at = now() WHERE token = %s RETURNING cancelled"
REPORT = "UPDATE monitor_execution SET result = %s::jsonb WHERE token = %s RETURNING pg_notify(%s, %s)"


def celery_app() -> "Celery":
    try:
        from celery import VERSION, Celery
    except ImportError:
        raise Refusal(f"TASKER_BROKER_URL needs the Celery extra: {INSTALL}") from None
    if VERSION[:2] < (5, 7):
        raise Refusal(f"Celery before 5.7 keeps a worker's free slot idle for up to 5 s: {INSTALL}")
    app = Celery("tasker", broker=settings.TASKER_BROKER_URL, fixups=[])
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_acks_late=True,  # so that a busy worker keeps no message from an idle one
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
    )
    return app


class BrokerSender(Service):
    """Apart from the dispatcher, since a broker that is away must not hold that up."""

    name, longest_backoff = "broker sender", 1

    def __init__(self) -> None:
        super().__init__()
        self._app, self._tokens = celery_app(), dict[str, None]()

    def send(self, token: str) -> None:
        self._tokens[token] = None
        self.wake()

    def step(self) -> float:
        for token in list(self._tokens):
            try:
                self._app.send_task(TASK, [token], retry=False)
            except Exception as error:  # each kind of broker has its own, which may quote the password
                raise Refusal(f"attempts wait for the broker: {type(error).__name__}") from None
            del self._tokens[token]
        return 60


class Worker:
    def __init__(self) -> None:
        self._host, self._spool = socket.gethostname(), own_spool("worker")
        self._database: psycopg.Connection | None = None
        self._launcher, self._turn = Launcher(self._spool), threading.Lock()

    def run(self, token: str) -> None:
        lease, asked_at = settings.TASKER_LEASE_SECONDS, time.monotonic()
        claimed = self._ask(CLAIM, [self._host, str(self._spool), token])
        if not claimed or time.monotonic() - asked_at > lease / 3:  # it may have been given up meanwhile
            return
        process, started_at = Process(JOB.validate_json(claimed[0][0]), self._spool), datetime.now(UTC)
        process.prepare()
        try:
            process.keep_alive()
            # Cut off from us or from the database, the task dies before the dispatcher calls it lost.
            process.load(self._launcher, watchdog_seconds=lease / 2)
            process.launch()
            process.wait_until_started()
            end = self._follow(process)
            end.started_at = started_at
            while self._ask(REPORT, [END.dump_json(end).decode(), token, DISPATCHER, Topic.RESULTS]) is None:
                time.sleep(BEAT_SECONDS)
        finally:
            process.forget()

    def _follow(self, process: Process) -> End:
        token = process.job.token
        while (end := process.end()) is None:
            if select.select([process.line] if process.line else [], [], [], BEAT_SECONDS)[0]:
                process.hang_up()
                continue
            rows = self._ask(BEAT, [token])
            if rows == []:
                process.forget()
            elif rows:
                process.keep_alive()
                if rows[0][0]:
                    process.cancel()
            if (text := process.new_output()) is not None:
                self._ask(SAVE_OUTPUT, {"text": text, "token": token})
        return end

    def _ask(self, statement: str, arguments: Any) -> list[Any] | None:
        """None while the database is away."""
        with self._turn:
            for _ in range(2):  # the first may find that the connection was lost long ago
                try:
                    if self._database is None or self._database.closed:
                        self._database = psycopg.connect(**direct_connection("worker"))
                    return self._database.execute(statement, arguments).fetchall()
                except psycopg.OperationalError:
                    continue
        return None
