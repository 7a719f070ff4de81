"""The service that keeps the cards current, and backtests the forecast when it has nothing else to do."""

import time
from collections.abc import Collection
from queue import SimpleQueue

from analytics.milestones.agenda import Agenda
from analytics.milestones.backtests import Backtests
from analytics.milestones.stored_outlooks import Rank
from monitor.lib.locks import FORECASTER_LOCK
from monitor.lib.postgres import fetch
from monitor.lib.topics import Topic, ids_in
from monitor.services.service import Service

PAUSE_SECONDS, LONGEST_SLEEP = 0.2, 2
# How many times as long as it computed it rests: from all work, and from the work that no change calls for.
REST, ROUTINE_REST = 0.2, 4
ROUTINE_GIVES_WAY = 5  # seconds
DISPATCHING = (
    "SELECT DISTINCT scenario_id FROM monitor_run WHERE dispatched AND state IN ('waiting', 'running')"
)


class Forecaster(Service):
    name, lock, topics = "forecaster", FORECASTER_LOCK, (Topic.SCENARIO, Topic.WAITS)

    def __init__(self) -> None:
        super().__init__()
        self._heard: SimpleQueue[Collection[str]] = SimpleQueue()
        self._agenda: Agenda | None = None
        self._backtests, self._routine_at, self._has_backtests = Backtests(), 0.0, True

    def hear(self, topics: Collection[str]) -> None:
        if self.active:
            self._heard.put(topics)
        self.wake()

    def step(self) -> float:
        began, agenda = time.thread_time(), self._informed()
        # Routine work has its share even while changes keep coming, or a run that hangs would go unnoticed.
        done = agenda.work([it for it in Rank if it < Rank.ROUTINE])
        patience = 0 if agenda.most_urgent() in (Rank.ROUTINE, None) else ROUTINE_GIVES_WAY
        if time.monotonic() >= self._routine_at + patience:
            done |= self._do_routine(agenda)
        self._backtests.add(done)
        self._has_backtests |= bool(done)
        rank = agenda.most_urgent()
        is_behind = rank not in (Rank.ROUTINE, None)
        self.least_rest = max(REST * (time.thread_time() - began), 0 if is_behind else PAUSE_SECONDS)
        routine_in = self._routine_at - time.monotonic() if rank or self._has_backtests else LONGEST_SLEEP
        return 0 if is_behind else min(routine_in, agenda.seconds_to_spare(), LONGEST_SLEEP)

    def close(self) -> None:
        self._agenda = None

    def _informed(self) -> Agenda:
        topics = {it for _ in range(self._heard.qsize()) for it in self._heard.get()}
        if self._agenda is None or Topic.EVERYTHING in topics:
            self._agenda, self._backtests, self._has_backtests = Agenda(), Backtests(), True
        changed = ids_in(topics, Topic.SCENARIO)
        self._agenda.add({*changed, *(fetch(int, DISPATCHING) if Topic.WAITS in topics else ())})
        return self._agenda

    def _do_routine(self, agenda: Agenda) -> dict[int, float]:
        began = time.monotonic()
        done = agenda.work([Rank.ROUTINE]) if agenda.most_urgent() else {}
        while not done and self._has_backtests and time.monotonic() - began < PAUSE_SECONDS / 2:
            self._has_backtests = self._backtests.step() is not None
        self._routine_at = time.monotonic() + ROUTINE_REST * (time.monotonic() - began)
        return done
