"""Plays the rest of a run through the dispatcher's admission function."""

from bisect import insort
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import inf, nan

from monitor.admission.admit import Gate, Lane, Needs, admit, occupy

TIE = 1e-9


@dataclass(frozen=True, slots=True)
class Plan:
    """The tasks that have yet to end and can, by number. Times are seconds since the run's start."""

    now: float  # nothing starts sooner
    handover: float  # from admission to the start of work
    capacity: dict[Gate, float]
    needs: list[Needs]
    lane: list[int]  # each task's place in `needs`
    children: list[list[int]]
    open_parents: list[int]
    ready_since: dict[int, float]  # of those that wait for no parent
    running: list[int]
    first_come: bool  # if not, the lower number starts first
    slowdown: Sequence[float] = ()  # how many times its length a task takes, by how many are running
    # These only wait: load does not slow them, and each ends no sooner than its time.
    passive: Mapping[int, float] = field(default_factory=dict)
    outside: Sequence[tuple[float, Gate, float]] = ()  # other runs take this much more of a gate
    foreign: Container[int] = ()  # tasks of other runs, which neither slow the rest nor are slowed

    @property
    def slots(self) -> float | None:
        """Where all that can hold a task up is one number of slots, such as a build's threads."""
        limits = {it.limits for it in self.needs} - {()}
        if (
            self.slowdown
            or self.outside
            or len(limits) > 1
            or any(it.loads or it.avoids for it in self.needs)
        ):
            return None
        return min((self.capacity[gate] for its in limits for gate in its), default=inf)


def simulate(
    plan: Plan, lengths: list[float], delays: list[float], handovers: list[float] | None = None
) -> tuple[list[float], list[float]]:
    """Gives starts and ends. A delay follows readiness; a running task's length is what it has left."""
    handovers = handovers or [plan.handover] * len(lengths)
    play = through_admission if plan.slots is None else _through_one_queue
    return play(plan, lengths, delays, handovers)


def through_admission(
    plan: Plan, lengths: list[float], delays: list[float], handovers: list[float]
) -> tuple[list[float], list[float]]:
    count, capacity, children = len(lengths), plan.capacity, plan.children
    starts, ends, open_parents = [nan] * count, [nan] * count, plan.open_parents.copy()
    lanes, passive = [Lane(needs) for needs in plan.needs], plan.passive
    lane_of = [lanes[at] for at in plan.lane]
    queued: dict[Lane, None] = {}
    in_use: dict[Gate, float] = {}
    # An event is the end of a task; as ~task, its arrival in the queue; and from `count` on, an outside one.
    events = [(since + delays[task], ~task) for task, since in plan.ready_since.items()]
    events = sorted(events + [(at, count + number) for number, (at, _, _) in enumerate(plan.outside)])
    clock = _SharedClock(plan.slowdown, plan.now) if plan.slowdown else None

    def begin(task: int, start: float) -> None:
        occupy(in_use, lane_of[task].needs, 1)
        starts[task], end = start, start + lengths[task]
        if task in passive:
            end = max(end, passive[task])
        if clock and task not in plan.foreign:
            clock.expect(task, start, end, slowed=task not in passive)
        else:
            heappush(events, (end, task))

    for task in plan.running:
        begin(task, plan.now)
    place, step, now = 0, count * plan.first_come, plan.now
    while (clock and clock.advance(events)) or events:
        now, arrived = max(events[0][0], now), []
        while events and events[0][0] <= now:
            task = heappop(events)[1]
            if task < 0:
                arrived.append(~task)
            elif task >= count:
                _, gate, more = plan.outside[task - count]
                in_use[gate] = round(in_use.get(gate, 0) + more, 9)
            else:
                ends[task] = now
                occupy(in_use, lane_of[task].needs, -1)
                for child in children[task]:
                    open_parents[child] -= 1
                    if not open_parents[child]:
                        if delays[child]:
                            heappush(events, (now + delays[child], ~child))
                        else:
                            arrived.append(child)
        place += step
        for task in arrived:
            insort(lane_of[task].queue, place + task)
            queued[lane_of[task]] = None
        for lane, ticket in admit(queued, in_use, capacity)[0] if queued else ():
            del lane.queue[0]
            if not lane.queue:
                del queued[lane]
            task = ticket % count
            begin(task, now + handovers[task])
    return starts, ends


def _through_one_queue(
    plan: Plan, lengths: list[float], delays: list[float], handovers: list[float]
) -> tuple[list[float], list[float]]:
    """Gives what `through_admission` would, in a third of the time."""
    count, children, passive, now = len(lengths), plan.children, plan.passive, plan.now
    starts, ends, open_parents = [nan] * count, [nan] * count, plan.open_parents.copy()
    takes = list(map([bool(it.limits) for it in plan.needs].__getitem__, plan.lane))
    free = (plan.slots or 0) - sum(takes[it] for it in plan.running)
    events = [(since + delays[task], ~task) for task, since in plan.ready_since.items()]
    for task in plan.running:
        starts[task] = now
        events.append((max(now + lengths[task], passive.get(task, -inf)), task))
    events.sort()
    queue: list[int] = []
    slotless: list[int] = []
    place, step = 0, count * plan.first_come
    while events:
        if events[0][0] > now:
            now = events[0][0]
        place += step
        while events and events[0][0] <= now:
            if (task := heappop(events)[1]) < 0:
                heappush(queue if takes[~task] else slotless, place + ~task)
                continue
            ends[task] = now
            free += takes[task]
            for child in children[task]:
                open_parents[child] -= 1
                if not open_parents[child]:
                    if delays[child]:
                        heappush(events, (now + delays[child], ~child))
                    else:
                        heappush(queue if takes[child] else slotless, place + child)
        while slotless or (queue and free > 0):
            task = heappop(slotless or queue) % count
            free -= takes[task]
            starts[task] = start = now + handovers[task]
            end = start + lengths[task]
            heappush(events, (max(end, passive[task]) if task in passive else end, task))
    return starts, ends


class _SharedClock:
    """Running tasks all slow down alike, so one clock of work done tells which ends next."""

    def __init__(self, slowdown: Sequence[float], now: float) -> None:
        self._slowdown, self._now, self._work = slowdown, now, 0.0
        self._starting: list[tuple[float, int, float]] = []  # when, which, and its length
        self._working: list[tuple[float, int]] = []  # by the reading of the clock of work at its end
        self._passive: list[tuple[float, int]] = []

    def expect(self, task: int, start: float, end: float, slowed: bool) -> None:
        if slowed:
            heappush(self._starting, (start, task, end - start))
        else:
            heappush(self._passive, (end, task))

    def advance(self, events: list[tuple[float, int]]) -> bool:
        """Moves on to the next event, adding the ends that come by then."""
        starting, working, passive = self._starting, self._working, self._passive
        while starting or working or passive:
            slow = self._slowdown[min(len(working) + len(passive), len(self._slowdown) - 1)]
            ending = self._now + max(working[0][0] - self._work, 0) * slow if working else inf
            first = min(ending, starting[0][0] if starting else inf, passive[0][0] if passive else inf)
            until = max(min(first, events[0][0] if events else inf), self._now)
            self._now, self._work = until, self._work + (until - self._now) / slow
            if first > until + TIE:
                break
            if first == ending:
                heappush(events, (until, heappop(working)[1]))
            elif passive and first == passive[0][0]:
                heappush(events, (until, heappop(passive)[1]))
            else:
                _, task, length = heappop(starting)
                heappush(working, (self._work + length, task))
        return bool(events)
