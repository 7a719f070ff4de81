"""Brings runs up to date with the events that have come. Taking an event costs the same whatever its run."""

import logging
import threading
from collections import defaultdict
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from typing import NamedTuple

from django.db import InterfaceError, OperationalError, connection, transaction

from monitor.duties import PASSING, on_duty
from monitor.following import lineage, status
from monitor.helper import Helper
from monitor.lib.postgres import fetch
from monitor.lib.refusals import Refusal
from monitor.models import Source
from monitor.sources.openlineage.facts import Group

MOST_NEWS = 50_000
GATHER_SECONDS, CHECK_SECONDS = 0.15, 1
SILENT_MINUTES = 25 * 60

logger = logging.getLogger(__name__)
_arrived = threading.Event()
_unfolded: dict[str, object] = {}  # by sender, a mark of the last request that this process took
_turn = threading.Lock()


class _News(NamedTuple):
    id: int
    namespace: str
    scenario: str
    key: str
    run_id: str
    sender: str
    happened_at: datetime
    received_at: datetime


def expect(sender: str) -> None:
    _unfolded[sender] = object()
    _arrived.set()


def catch_up_for(sender: str) -> None:
    """A program that reads what it has just sent finds it there."""
    if sender in _unfolded:
        fold_news()


def folding() -> AbstractContextManager[None]:
    return on_duty("event folder", partial(_keep_folding, Helper()))


def source_of(sender: str) -> Source:
    defaults = {"silent_minutes": SILENT_MINUTES, "credentials": "", "history_read": True}
    return Source.objects.get_or_create(kind="openlineage", name=sender, defaults=defaults)[0]


def fold_news(helper: Helper | None = None) -> None:
    with _turn:
        marks = _unfolded.copy()
        helper.run(_fold_waiting) if helper else _fold_waiting()
        for sender, mark in marks.items():
            if _unfolded[sender] is mark:
                del _unfolded[sender]


def _keep_folding(helper: Helper, stopped: threading.Event) -> None:
    """The events that come during one write, or the rest after it, share the next."""
    while not stopped.is_set():
        _arrived.clear()
        fold_news(helper)
        connection.close()
        stopped.wait(GATHER_SECONDS / 3 if helper.in_use else GATHER_SECONDS)
        _arrived.wait(CHECK_SECONDS)  # another process may have left some


def _fold_waiting() -> None:
    columns = ", ".join(_News._fields)
    try:
        if news := fetch(_News, f"SELECT {columns} FROM monitor_lineagenews ORDER BY id LIMIT {MOST_NEWS}"):
            _fold(news)
    except PASSING:
        connection.close()
        raise


def _fold(news: list[_News]) -> None:
    latest = {it.sender: it for it in news}
    sources = {sender: source_of(sender) for sender in latest}
    of_group = defaultdict(list)
    for it in news:
        of_group[Group(it.namespace, it.scenario, it.key)].append(it)
    # First, so that a crash leaves the news that calls for these.
    for groups in lineage.batches(lineage.touched_by({it.run_id for it in news}) - of_group.keys()):
        _fold_runs(groups, dict.fromkeys(groups, sources[news[0].sender]))
    senders = {group: sources[its[-1].sender] for group, its in of_group.items()}
    for groups in lineage.batches(of_group):
        with transaction.atomic():
            taken = [it.id for group in groups for it in of_group[group]]
            if fetch(int, "DELETE FROM monitor_lineagenews WHERE id = ANY (%s) RETURNING id", taken):
                _fold_runs(groups, senders)
    for sender, it in latest.items():
        delay = max((it.received_at - it.happened_at).total_seconds(), 0)
        at = it.received_at
        status.record(sources[sender], contacted_at=at, current_as_of=at, delay=delay, failing=False)


def _fold_runs(groups: list[Group], senders: dict[Group, Source]) -> None:
    """One run that cannot be worked out must not hold back the others."""
    try:
        with transaction.atomic():
            lineage.fold(groups)
            status.record_read({senders[it] for it in groups}, [(it.scenario, it.key) for it in groups])
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        if len(groups) > 1:
            for group in groups:
                _fold_runs([group], senders)
            return
        (group,) = groups
        if not isinstance(error, Refusal):
            logger.exception("Cannot work out %s/%s from its events", group.scenario, group.key)
        status.record_unread(senders[group], group.scenario, group.key, error)
