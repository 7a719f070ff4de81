"""What every follower does alike: one run that cannot be read stops no other, and is tried again."""

import logging
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, TypeVar

from django.db import connection
from django.db.models import QuerySet

from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.documents.validation import validated
from monitor.lib.backoff import backoff
from monitor.lib.refusals import Refusal
from monitor.models import Run, Source
from monitor.models.sources import BY_COMMAND
from monitor.services.service import OUTAGES
from monitor.sources import status
from monitor.sources.base import Follower, NotSignedIn, Pause, Stored, Unavailable
from monitor.sources.credentials import credentials_for, origin
from monitor.sources.http import Api
from monitor.sources.logs import Logs
from monitor.store.write import store

FIRST_RETRY, LONGEST_RETRY = 5, 3600
SWEEP_SECONDS, REMEMBERED_SECONDS = 60, 60
SWEEP_OVERLAP = timedelta(minutes=10)  # a row is stamped before it is committed, by another machine's clock
PAGE_SECONDS = 15  # that someone waits for a log

RunId = tuple[str, str]  # a scenario and a key
Client = TypeVar("Client", bound=Api)

logger = logging.getLogger(__name__)


class Mirror(Follower, Generic[Client]):
    system: ClassVar[str]  # the `source_system` of its runs
    client_type: type[Client]

    def __init__(self, source: Source, pause: Pause, stored: Stored) -> None:
        self.form.check_environment(source)
        self.source, self._stored = source, stored
        self.client = self.client_type(source.url, credentials_for(source.url, source.credentials), pause)
        # When each is tried again, and how often it has failed.
        self._unread = {(it.scenario, it.key): (0.0, 0) for it in source.unread.all()}

    @property
    def answered_at(self) -> datetime | None:
        return self.client.answered_at

    def close(self) -> None:
        self.client.close()

    def _forget(self, run_id: RunId) -> None:
        """What is known of it may be half updated."""
        raise NotImplementedError

    def _due_again(self) -> list[RunId]:
        return [run for run, (at, _) in self._unread.items() if at <= time.monotonic()]

    def _guarded(self, run_id: RunId, read: Callable[[], None]) -> None:
        if self._unread.get(run_id, (0, 0))[0] > time.monotonic():
            return
        try:
            read()
        except (NotSignedIn, *OUTAGES):
            self._forget(run_id)
            raise
        except Exception as error:
            self._forget(run_id)
            if isinstance(error, Unavailable):
                self.client.check_it_answers()
            elif not isinstance(error, Refusal):
                logger.exception("Cannot mirror %s/%s", *run_id)
            self._report(run_id, error)
        else:
            if self._unread.pop(run_id, None) is not None:
                status.record_read([self.source], [run_id])

    def _report(self, run_id: RunId, error: Exception) -> None:
        failures = self._unread.get(run_id, (0, 0))[1] + 1
        self._unread[run_id] = time.monotonic() + backoff(failures, FIRST_RETRY, LONGEST_RETRY), failures
        status.record_unread(self.source, *run_id, error)

    def _record_poll(self, cursor: datetime, began: datetime, requests_before: int) -> None:
        status.record(
            self.source,
            cursor=cursor.isoformat(),
            current_as_of=began,
            contacted_at=self.client.answered_at,
            requests=self.client.requests - requests_before,
            failing=False,
        )

    def _close_deleted(self, run_id: RunId) -> None:
        self._forget(run_id)
        caveat = f"This run was deleted in {self.client.title} before it ended."
        for run in self._ours().filter(scenario__name=run_id[0], key=run_id[1], state__in=ACTIVE_RUN_STATES):
            running = run.tasks.filter(state="running").values_list("named_task__name", flat=True)
            tasks = [{"name": name, "state": "cancelled"} for name in running]
            ended = {"state": "cancelled", "finished_at": run.heard_at, "caveat": caveat, "tasks": tasks}
            store([validated(self._partial(run_id) | ended)])

    def _partial(self, run_id: RunId) -> dict[str, Any]:
        return {"namespace": self.source.namespace, "scenario": run_id[0], "key": run_id[1], "tasks": []}

    def _ours(self) -> QuerySet[Run]:
        sources = [self.source.id, *self.source.peers().values_list("id", flat=True)]
        return Run.objects.filter(
            source_id__in=sources, scenario__namespace=self.source.namespace, source_system=self.system
        )


class MirroredLogs(Logs):
    """Of the runs that a follower has read."""

    system: ClassVar[str]

    def are_kept_of(self, run: Run) -> bool:
        return run.source_system == self.system and run.source_id is not None


def client_for_logs(client_type: type[Client], run: Run) -> Client:
    """The sync command had an environment of its own, so here the same names may be another server's."""
    if (own := Source.objects.filter(id=run.source_id or 0).exclude(url="").first()) is None:
        raise Refusal("the source of this run has been deleted")
    source = own.peers().exclude(kind=BY_COMMAND).first() or own
    urls = Source.objects.filter(credentials=source.credentials).exclude(url="").values_list("url", flat=True)
    credentials = credentials_for(source.url, source.credentials)
    if source.kind == BY_COMMAND and credentials.are_given and len(set(map(origin, urls))) > 1:
        raise Refusal(
            f"several {client_type.title}s use {source.credentials}_*;"
            " save this one as a source to read its logs"
        )
    if not connection.in_atomic_block:
        connection.close()
    return client_type(source.url, credentials, patience=PAGE_SECONDS)
