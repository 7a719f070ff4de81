"""Plays a model through the simulator, in the order of its source."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from analytics.forecast.simulator import Plan, simulate
from analytics.whatif.model import Model, Piece
from monitor.admission import levers
from monitor.admission.admit import Needs


@dataclass(frozen=True, slots=True)
class Played:
    model: Model
    starts: list[float]  # of each piece
    ends: list[float]

    def finish(self, tasks: Collection[str] = ()) -> float:
        """When the last of these ends; with none, the run."""
        if not tasks:
            return max(self.ends, default=0) + self.model.closing
        stand_ins = (self.ends[at] for name, at in self.model.stand_ins.items() if name in tasks)
        own = (end for piece, end in zip(self.model.pieces, self.ends, strict=True) if piece.task in tasks)
        return max([*own, *stand_ins], default=0)


def as_it_was(model: Model) -> Played:
    return Played(model, [it.start for it in model.pieces], [it.end for it in model.pieces])


def play(model: Model) -> Played:
    pieces, now = model.pieces, model.now
    starts, ends = [it.start for it in pieces], [it.end for it in pieces]
    left = [at for at, it in enumerate(pieces) if not now or it.end > now]
    left.sort(key=_rank(model))
    ahead = [pieces[at] for at in left]
    number = {at: place for place, at in enumerate(left)}
    children: list[list[int]] = [[] for _ in left]
    open_parents, ready_since, running, passive = [0] * len(left), {}, [], {}
    for place, at in enumerate(left):
        piece = pieces[at]
        if piece.until is not None or not piece.attempt:
            passive[place] = piece.until or 0
        if piece.start < now and piece.attempt:
            running.append(place)
            continue
        for parent in piece.after:
            if parent in number:
                children[number[parent]].append(place)
                open_parents[place] += 1
        if not open_parents[place]:
            ready_since[place] = max((ends[parent] for parent in piece.after), default=0)
    needs, lane = _lanes(model, ahead)
    plan = Plan(
        *(now, 0, model.capacity, needs, lane, children, open_parents, ready_since, running),
        first_come=model.traits.order == "first_ready" and not _has_priorities(model),
        slowdown=model.slowdown,
        passive=passive,
        outside=model.outside,
    )
    played = simulate(plan, [it.work for it in ahead], [it.delay for it in ahead], [it.lead for it in ahead])
    for at, start, end in zip(left, *played, strict=True):
        starts[at], ends[at] = min(start, starts[at]) if starts[at] < now else start, end
    return Played(model, starts, ends)


def priorities(model: Model) -> dict[str, int]:
    own = {name: task.get("priority", 0) for name, task in model.tasks.items()}
    if model.traits.sums_priorities or not _has_priorities(model):
        return own
    after = {name: task.get("own_after", task["after"]) for name, task in model.tasks.items()}
    return levers.inherited_priorities(own, after)


def _has_priorities(model: Model) -> bool:
    return any(task.get("priority") for task in model.tasks.values())


def _rank(model: Model) -> Callable[[int], Any]:
    pieces, priority = model.pieces, priorities(model)
    if model.traits.order == "dispatcher":
        chains, positions = model.chains, model.positions
        ranks = {it: levers.rank(priority[it], None, chains.get(it, 0), positions[it]) for it in priority}
        return lambda at: ranks[pieces[at].task]
    return lambda at: (-priority[pieces[at].task], pieces[at].start, pieces[at].task)


def _lanes(model: Model, pieces: list[Piece]) -> tuple[list[Needs], list[int]]:
    lanes = levers.Lanes(model.capacity, model.tasks.values())
    nothing = lanes.number_of(Needs())
    return lanes.needs, [lanes.of(model.tasks[it.task]) if it.attempt else nothing for it in pieces]
