"""Brings runs up to date with the events that have come. Taking an event costs the same whatever its run."""

import logging
import threading
import time
from collections import defaultdict
from datetime import datetime
from functools import partial
from typing import NamedTuple, cast

from django.db import transaction
from django.db.models import QuerySet

from monitor.documents.merge import recomputed
from monitor.documents.schema import RunDocument
from monitor.lib import cache
from monitor.lib.composed import composed_once
from monitor.lib.locks import FOLDER_LOCK
from monitor.lib.postgres import fetch
from monitor.lib.refusals import Refusal
from monitor.lib.topics import SERVICES, Topic, publish
from monitor.models import Source
from monitor.services.pool import write_in_pool
from monitor.services.service import OUTAGES, Service
from monitor.sources import status
from monitor.sources.airflow.naming import BY_REST
from monitor.sources.context import Options, in_batches
from monitor.sources.openlineage import storage
from monitor.sources.openlineage.facts import Group
from monitor.sources.openlineage.outlines import keeping
from monitor.sources.openlineage.outlines.base import Outline
from monitor.sources.openlineage.readings import readings_of
from monitor.sources.stored import RunName, name_of
from monitor.store.removal import remove_named_runs
from monitor.store.write import store

MOST_EVENTS = 50_000
GATHER_SECONDS, WAKE_SECONDS, CHECK_SECONDS = 0.15, 0.12, 1
# From the start of one write of a flood to the next. It is longer than the pause between two messages to
# pages, so an event waits here and not there as well.
FLOOD_BEAT = 0.4
MANY_FACTS = 300  # in all the runs that wait: a large run, or a flood of small ones
FACTS_PER_RUN = 20  # what writing a run costs by itself
WORK = f"""
SELECT count(*) + {FACTS_PER_RUN} * count(DISTINCT key) FROM (
    SELECT key FROM (SELECT DISTINCT key, scenario FROM monitor_lineagenews) pending
    LEFT JOIN LATERAL (
        SELECT FROM monitor_lineagefact WHERE (key, scenario) = (pending.key, pending.scenario) OFFSET 0
    ) its ON true LIMIT {MANY_FACTS}
) facts
"""
SILENT_MINUTES = 25 * 60


logger = logging.getLogger(__name__)
_turn = threading.Lock()


class _Event(NamedTuple):
    id: int
    namespace: str
    scenario: str
    key: str
    run_id: str
    sender: str
    happened_at: datetime
    received_at: datetime


class EventFolder(Service):
    """The events that come during one write, or the rest after it, share the next."""

    name, lock, topics = "event folder", FOLDER_LOCK, (Topic.EVENTS,)
    _pooled_until = 0.0

    def step(self) -> float:
        if not (facts := fetch(int, WORK)[0]):
            self.least_rest = WAKE_SECONDS
            return CHECK_SECONDS
        if facts >= MANY_FACTS or time.monotonic() < self._pooled_until:  # a flood stays there while it lasts
            next_at = time.monotonic() + FLOOD_BEAT
            write_in_pool(fold_pending)
            self.least_rest = max(next_at - time.monotonic(), WAKE_SECONDS)
            self._pooled_until = time.monotonic() + CHECK_SECONDS
        else:
            fold_pending()
            self.least_rest = GATHER_SECONDS
        return 0


def wake_folder() -> None:
    """NOTIFY makes commits take turns, so a flood sends few. A folder that found work looks again anyway."""
    if not cache.get(Topic.EVENTS):
        cache.put(Topic.EVENTS, True, WAKE_SECONDS)
        publish(Topic.EVENTS, channel=SERVICES)


def source_of(sender: str) -> Source:
    if known := _sources_called(sender):
        return known[0]
    defaults = {"system": "openlineage", "silent_minutes": SILENT_MINUTES, "history_read": True}
    return Source.objects.get_or_create(kind="openlineage", name=sender, defaults=defaults)[0]


@composed_once
def _sources_called(sender: str) -> QuerySet[Source]:
    return Source.objects.filter(kind="openlineage", name=sender)


def fold_pending() -> None:
    columns = ", ".join(_Event._fields)
    with _turn:
        if events := fetch(
            _Event, f"SELECT {columns} FROM monitor_lineagenews ORDER BY id LIMIT {MOST_EVENTS}"
        ):
            _fold(events)


def _fold(events: list[_Event]) -> None:
    latest = {it.sender: it for it in events}
    sources = {sender: source_of(sender) for sender in latest}
    of_group = defaultdict(list)
    for it in events:
        of_group[Group(it.namespace, it.scenario, it.key)].append(it)
    touched = storage.touched_by({(group, it.run_id) for group, its in of_group.items() for it in its})
    # First, so that a crash leaves the events that call for these.
    for groups in storage.batches(touched - of_group.keys()):
        _fold_runs(groups, dict.fromkeys(groups, sources[events[0].sender]), {})
    senders = {group: sources[its[-1].sender] for group, its in of_group.items()}
    news = {group: {it.run_id for it in of_group[group]} for group in of_group.keys() - touched}
    for groups in storage.batches(of_group):
        with transaction.atomic():
            taken = [it.id for group in groups for it in of_group[group]]
            if fetch(int, "DELETE FROM monitor_lineagenews WHERE id = ANY (%s) RETURNING id", taken):
                _fold_runs(groups, senders, news)
    for sender, it in latest.items():
        delay = max((it.received_at - it.happened_at).total_seconds(), 0)
        at = it.received_at
        status.record(sources[sender], contacted_at=at, current_as_of=at, delay=delay, failing=False)


def _fold_runs(groups: list[Group], senders: dict[Group, Source], news: dict[Group, set[str]]) -> None:
    """One run that cannot be worked out must not hold back the others.

    `news` has the OpenLineage run ids with new facts, of the runs that nothing else has changed.
    """
    outlines = {group: it for group, it in keeping.take(groups).items() if group in news}
    try:
        with transaction.atomic():
            ids = {it: senders[it].id for it in groups}
            done = keeping.fold_narrowly(outlines, news, ids) if outlines else ()
            if rest := [it for it in groups if it not in done]:
                _fold_whole(rest, senders)
    except OUTAGES:
        raise
    except Exception as error:
        if len(groups) > 1:
            for group in groups:
                _fold_runs([group], senders, {})
            return
        (group,) = groups
        if not isinstance(error, Refusal):
            logger.exception("Cannot work out %s/%s from its events", group.scenario, group.key)
        status.record_unread(senders[group], group.scenario, group.key, error)


def _fold_whole(groups: list[Group], senders: dict[Group, Source]) -> None:
    outlines: dict[Group, Outline] = {}
    for readings, _ in in_batches(readings_of(groups, Options(), outlines)):
        of_run = {name_of(it.document): senders[cast(Group, it.origin)] for it in readings}
        documents = [it.document for it in readings]
        keeping.remember(
            outlines, store(documents, combine=recomputed, source_of=partial(_sender_of, of_run))
        )
        remove_named_runs([name for it in readings for name in it.supersedes])
    status.record_read({senders[it] for it in groups}, [(it.scenario, it.key) for it in groups])


def _sender_of(senders: dict[RunName, Source], run: RunDocument) -> int | None:
    """A run that a follower has read stays the follower's."""
    return None if run.get("source_system") == BY_REST else senders[name_of(run)].id
