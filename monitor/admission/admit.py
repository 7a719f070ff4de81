"""Which ready tasks start now, and why each of the others waits. One pure function."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from heapq import heapify, heappop, heapreplace
from typing import Any, Literal, NamedTuple

ROUNDING = 1e-9

Ticket = Any  # a ready task; tickets are all different, and the smaller goes first


class Gate(NamedTuple):
    kind: Literal["limit", "load", "exclusive", "earlier_date", "hold"]
    scope: Literal["installation", "scenario", "group", "connection", "task", "run"]
    name: str = ""
    owner: int = 0  # the scenario or the run that it belongs to, unless all share it


class Needs(NamedTuple):
    """What a task takes while it runs. Of several gates in its way, the first is named."""

    limits: tuple[Gate, ...] = ()
    loads: tuple[Gate, ...] = ()
    weight: float = 0
    marks: tuple[Gate, ...] = ()  # others avoid these
    avoids: tuple[Gate, ...] = ()  # it waits while one of these is in use


@dataclass(slots=True, eq=False)
class Lane:
    """The ready tasks that have the same needs, in order. If the first must wait, so must all."""

    needs: Needs
    queue: list[Ticket] = field(default_factory=list)


class Obstacle(NamedTuple):
    gate: Gate
    kept_for: Ticket | None = None  # there is room, but it is kept for this heavier task


def admit(
    lanes: Iterable[Lane], in_use: Mapping[Gate, float], capacity: Mapping[Gate, float]
) -> tuple[list[tuple[Lane, Ticket]], dict[Lane, Obstacle]]:
    """Gives the tasks to start, and what stops the rest of each lane. Long queues cost nothing."""
    starts: list[tuple[Lane, Ticket]] = []
    obstacles: dict[Lane, Obstacle] = {}
    used, kept = dict(in_use), dict[Gate, tuple[Ticket, float]]()
    heads = [(lane.queue[0], 1, lane) for lane in lanes if lane.queue]
    heapify(heads)
    while heads:
        ticket, following, lane = heads[0]
        if obstacle := _obstacle(ticket, lane.needs, used, kept, capacity):
            obstacles[lane] = obstacle
        else:
            occupy(used, lane.needs, 1)
            starts.append((lane, ticket))
            if following < len(lane.queue):
                heapreplace(heads, (lane.queue[following], following + 1, lane))
                continue
        heappop(heads)
    return starts, obstacles


def occupy(in_use: dict[Gate, float], needs: Needs, tasks: int) -> None:
    """A negative number of tasks frees what they took."""
    limits, loads, weight, marks, _ = needs
    for gate in limits + marks:
        in_use[gate] = in_use.get(gate, 0) + tasks
    for gate in loads:
        in_use[gate] = round(in_use.get(gate, 0) + tasks * weight, 9)


def _obstacle(
    ticket: Ticket,
    needs: Needs,
    used: dict[Gate, float],
    kept: dict[Gate, tuple[Ticket, float]],
    capacity: Mapping[Gate, float],
) -> Obstacle | None:
    # These come first and keep no capacity: the task that it waits for may need it.
    for gate in needs.avoids:
        if used.get(gate):
            return Obstacle(gate)
    short = _short_load(ticket, needs, used, kept, capacity) if needs.loads else None
    for gate in needs.limits:
        if used.get(gate, 0) >= capacity[gate]:
            return Obstacle(gate)
    return short


def _short_load(
    ticket: Ticket,
    needs: Needs,
    used: dict[Gate, float],
    kept: dict[Gate, tuple[Ticket, float]],
    capacity: Mapping[Gate, float],
) -> Obstacle | None:
    """The first task that does not fit has its weight kept on all its loads, so that it cannot starve."""

    def fits(gate: Gate, besides: float) -> bool:
        taken = used.get(gate, 0) + besides
        # A load may have been lowered below a task's weight. That task then runs alone.
        return not taken or taken + needs.weight <= capacity[gate] + ROUNDING

    full = next((gate for gate in needs.loads if not fits(gate, 0)), None)
    for gate in needs.loads:
        if gate in kept and not fits(gate, kept[gate][1]):
            return Obstacle(full) if full else Obstacle(gate, kept[gate][0])
    if full is None:
        return None
    for gate in needs.loads:
        first, weight = kept.get(gate, (ticket, 0))
        kept[gate] = first, weight + needs.weight
    return Obstacle(full)
