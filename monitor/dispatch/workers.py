"""Celery: the broker carries only an attempt's token. The job, and the result, go through the database."""

import logging
import select
import socket
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from queue import SimpleQueue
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

logger = logging.getLogger(__name__)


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


def sender() -> Callable[[str], None]:
    """Sends from a thread, since a broker that is away must not hold up the dispatcher."""
    app, tokens = celery_app(), SimpleQueue[str]()

    def send_all() -> None:
        troubled = False
        while token := tokens.get():
            try:
                app.send_task(TASK, [token], retry=False)
                troubled = False
            except Exception as error:  # each kind of broker has errors of its own
                if not troubled:
                    logger.warning("Attempts wait for the broker: %s", type(error).__name__)
                troubled = True

    threading.Thread(target=send_all, name="sender", daemon=True).start()
    return tokens.put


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
