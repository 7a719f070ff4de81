"""Plays a model through the simulator, in the order of its source."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from analytics.forecast.simulator import Plan, simulate
from analytics.whatif.model import Around, Coupling, Model, Moment, Piece
from monitor.admission import levers
from monitor.admission.admit import Needs


@dataclass(frozen=True, slots=True)
class Played:
    model: Model
    starts: list[float]  # of each piece
    ends: list[float]
    later: float = 0  # by how much the runs above it have moved its start
    linked: "dict[str, Played]" = field(default_factory=dict)

    def finish(self, tasks: Collection[str] = ()) -> float:
        """When the last of these ends; with none, the run."""
        if not tasks:
            return self.later + max(self.ends, default=0) + self.model.closing
        stand_ins = (self.ends[at] for name, at in self.model.stand_ins.items() if name in tasks)
        own = (end for piece, end in zip(self.model.pieces, self.ends, strict=True) if piece.task in tasks)
        return self.later + max([*own, *stand_ins], default=0)


def as_it_was(model: Model) -> Played:
    model = model.around.models[""] if model.around and model.around.focus else model
    return Played(model, [it.start for it in model.pieces], [it.end for it in model.pieces])


def play(model: Model) -> Played:
    """Of linked runs, it gives the one that the others feed."""
    if model.around is None:
        return _play_alone(model)
    return _Linked(model.around, model.around.models | {model.around.focus: model}).played()


class _Linked:
    """Plays each run after those above it, and again whenever a moment that it depends on has moved."""

    def __init__(self, around: Around, models: dict[str, Model]) -> None:
        self.around, self.models = around, models
        self.runs = {name: as_it_was(replace(it, around=None)) for name, it in models.items()}
        self.couplings: dict[str, list[Coupling]] = {name: [] for name in models}
        for it in around.couplings:
            self.couplings[it.run].append(it)

    def played(self) -> Played:
        given: dict[str, object] = {}
        for _ in range(2 * len(self.models) + 2):
            before = given.copy()
            for name in reversed(self.models):
                later = self._later(name)
                ends = self._ends(name, later)
                if name not in given or before[name][1] != ends:  # type: ignore[index]
                    self.runs[name] = _play_alone(self._ending(name, ends))
                self.runs[name], given[name] = replace(self.runs[name], later=later), (later, ends)
            if given == before:
                break
        return replace(self.runs[""], linked={name: it for name, it in self.runs.items() if name})

    def _time(self, moment: Moment) -> float:
        run, piece = self.runs[moment.run], moment.piece
        times = run.starts if moment.is_its_start else run.ends
        own = self.around.starts[moment.run] if piece is None else times[piece]
        return self.around.shifts[moment.run] + run.later + own + moment.plus

    def _later(self, name: str) -> float:
        for it in self.couplings[name]:
            if it.piece is None:
                start = max(map(self._time, it.after)) + it.rest
                later = round(start - self.around.shifts[name] - self.around.starts[name], 6)
                return max(later, 0) if it.is_a_floor else later
        return 0

    def _ends(self, name: str, later: float) -> dict[int, tuple[float, float]]:
        """By piece: when it can end, and its own work."""
        pieces, shift = self.models[name].pieces, self.around.shifts[name] + later
        return {
            it.piece: (round(max(map(self._time, it.after)) + it.rest - shift, 6), it.own_work)
            for it in self.couplings[name]
            if it.piece is not None and it.was and it.after and _times(pieces[it.piece]) == _times(it.was)
        }

    def _ending(self, name: str, ends: dict[int, tuple[float, float]]) -> Model:
        pieces = self.models[name].pieces.copy()
        for at, (until, work) in ends.items():
            pieces[at] = pieces[at]._replace(until=until, work=work)
        return replace(self.models[name], pieces=pieces, around=None)


def _times(piece: Piece) -> object:
    return piece.work, piece.until, piece.attempt


def _play_alone(model: Model) -> Played:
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
