"""Waits for concurrency limits. Prefect records when a slot is taken and given back, but no wait."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from math import inf
from typing import NamedTuple

from monitor.analysis.spans import Curve, total
from monitor.documents.schema import WaitDocument
from monitor.sources.prefect.client import Client
from monitor.sources.prefect.replies import Event, FlowRun, TaskRun
from monitor.sources.slots import Held, limit_wait

ACQUIRED, RELEASED = "prefect.concurrency-limit.acquired", "prefect.concurrency-limit.released"
LOOK_BACK, OVERLAP, MOST_EVENTS = timedelta(hours=1), timedelta(seconds=30), 1000
SHORTEST_WAIT = timedelta(seconds=1)
MOSTLY = 0.8
FULL_SHARE = 0.3  # a task that is refused sleeps before it asks again, and a slot may be free meanwhile


class Slot(NamedTuple):
    limit_id: str
    limit: str
    size: int
    cost: int
    taken_at: datetime

    @classmethod
    def of(cls, event: Event) -> "Slot":
        it = event.resource
        return cls(
            it["prefect.resource.id"],
            it["prefect.resource.name"][:250],
            int(it["limit"]),
            int(it["slots-acquired"]),
            event.occurred,
        )


class Limits:
    """Of one run."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._read_until: datetime | None = None
        self.slots: dict[str, Slot] = {}  # the first that each task took, by its id
        self.given_back: dict[str, datetime] = {}  # when it did so with that
        self.sizes: dict[str, int] = {}  # by limit
        self.by_weight: set[str] = set()  # the limits of which a task took several slots
        self._waits: dict[tuple[str, datetime], WaitDocument | None] = {}

    def refresh(self, run: FlowRun) -> set[str]:
        """Returns the ids of the tasks that have taken a slot or given it back."""
        since, until, changed = self._read_until, self._client.clock, set[str]()
        for event in self._client.events(
            occurred={"since": (since or run.created) - OVERLAP},
            event={"name": [ACQUIRED, RELEASED]},
            related={"id": [f"prefect.flow-run.{run.id}"]},
            order="ASC",
        ):
            if (
                (task := event.id_of("task-run"))
                and event.id_of("flow-run") == run.id
                and self._take(task, event)
            ):
                changed.add(task)
        self._read_until = until
        return changed

    def _take(self, task: str, event: Event) -> bool:
        """False if it is no news."""
        slot, first = Slot.of(event), self.slots.get(task)
        if event.event == ACQUIRED and not first:
            self.slots[task], self.sizes[slot.limit] = slot, slot.size
            self.by_weight.update([slot.limit] if slot.cost > 1 else [])
            return True
        is_new = task not in self.given_back or self.given_back[task] < event.occurred
        if event.event == RELEASED and first and first.limit_id == slot.limit_id and is_new:
            self.given_back[task] = event.occurred
            return True
        return False

    def held_throughout(self, task: TaskRun) -> Slot | None:
        """Only such a limit can be replayed. A task may hold a slot for a part, and a rate limit has none."""
        slot = self.slots.get(task.id)
        if not slot or not task.ended_at or slot.limit.startswith("tag:"):
            return slot
        until = self.given_back.get(task.id, slot.taken_at)
        return slot if until - slot.taken_at >= MOSTLY * (task.ended_at - slot.taken_at) else None

    def wait_of(self, task: str, since: datetime, name_of: Callable[[str, str], str]) -> WaitDocument | None:
        """`name_of` takes the ids of a flow run and of its task."""
        if (task, since) not in self._waits:
            self._waits[task, since] = self._wait(task, since, name_of)
        return self._waits[task, since]

    def _wait(self, task: str, since: datetime, name_of: Callable[[str, str], str]) -> WaitDocument | None:
        slot = self.slots[task]
        if slot.taken_at - since < SHORTEST_WAIT:
            return None
        start, end = since.timestamp(), slot.taken_at.timestamp()
        others = [it for it in self._holders(slot, since) if it[3][1] != task and it[1] > start]
        in_use = Curve.of((max(took, start), min(gave, end), float(cost)) for took, gave, cost, _ in others)
        full = in_use.where(lambda used: used + slot.cost > slot.size, start, end)
        if total(full) < FULL_SHARE * (end - start) or all(gave > end for _, gave, _, _ in others):
            return None
        since += timedelta(seconds=full[0][0] - start)
        kind = "load" if slot.limit in self.by_weight else "limit"
        held = (Held(took, gave, name_of(*who)) for took, gave, _, who in others)
        return limit_wait(
            f"the {kind} of {slot.size} on connection {slot.limit}", since, slot.taken_at, held
        ) | {"inferred": True}

    def _holders(self, slot: Slot, since: datetime) -> Iterator[tuple[float, float, int, tuple[str, str]]]:
        """From when until when, how many slots, and which task of which run."""
        events = self._client.events(
            occurred={"since": since - LOOK_BACK, "until": slot.taken_at},
            event={"name": [ACQUIRED, RELEASED]},
            resource={"id": [slot.limit_id]},
            order="DESC",
        )
        given_back: dict[tuple[str, str], tuple[float, int]] = {}
        for event in islice(events, MOST_EVENTS):
            who = (event.id_of("flow-run") or "", event.id_of("task-run") or "")
            at = event.occurred.timestamp()
            if event.event == RELEASED:
                given_back[who] = at, Slot.of(event).cost
            else:
                yield at, given_back.pop(who, (inf, 0))[0], Slot.of(event).cost, who
        yield from ((-inf, at, cost, who) for who, (at, cost) in given_back.items())
