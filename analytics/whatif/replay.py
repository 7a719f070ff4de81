"""Plays a model through the simulator, in the order of its source."""

from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from analytics.forecast.simulator import Plan, simulate
from analytics.whatif.cast import Cast, has_priorities
from analytics.whatif.model import Around, Coupling, Model, Moment, Piece


@dataclass(frozen=True, slots=True)
class Played:
    model: Model
    starts: Sequence[float]  # of each piece
    ends: Sequence[float]
    later: float = 0  # by how much the runs above it have moved its start
    linked: "dict[str, Played]" = field(default_factory=dict)

    def finish(self, tasks: Collection[str] = ()) -> float:
        """When the last of these ends; with none, the run."""
        if not tasks:
            ends = (
                end for piece, end in zip(self.model.pieces, self.ends, strict=True) if not piece.is_cut_off
            )
            return self.later + max(ends, default=0) + self.model.closing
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
    """Without its linked runs, but with those that share its limits."""
    plan, left, ahead = _rest_of(model)
    played = simulate(plan, [it.work for it in ahead], [it.delay for it in ahead], [it.lead for it in ahead])
    starts, ends = array("d", [it.start for it in model.pieces]), array("d", [it.end for it in model.pieces])
    for at, start, end in zip(left, *played, strict=True):
        if at < len(starts):
            starts[at], ends[at] = min(start, starts[at]) if starts[at] < model.now else start, end
    return Played(model, starts, ends)


def _rest_of(model: Model) -> tuple[Plan, Sequence[int], list[Piece]]:
    """The plan of the pieces that have yet to end, their places in the cast, and those pieces."""
    cast, now = Cast(model), model.now
    pieces = cast.pieces
    left = array("l", [at for at in cast.order if not now or pieces[at].end > now])
    ahead = [pieces[at] for at in left]
    number = [-1] * len(pieces)  # by piece, its place among those that are left
    for place, at in enumerate(left):
        number[at] = place
    children: list[list[int]] = [[] for _ in left]
    open_parents, ready_since, running, passive = [0] * len(left), {}, [], {}
    for at, piece in zip(left, ahead, strict=True):
        place = number[at]
        if piece.until is not None or not piece.attempt:
            passive[place] = cast.begins if piece.until is None else piece.until
        if now and piece.start < now and piece.attempt:
            running.append(place)
            continue
        for parent in piece.after:
            if number[parent] >= 0:
                children[number[parent]].append(place)
                open_parents[place] += 1
        if not open_parents[place]:
            ready_since[place] = max((pieces[it].end for it in piece.after), default=cast.origins[at])
    own = len(model.pieces)
    plan = Plan(
        *(now or cast.begins, 0, cast.capacity, cast.needs, [cast.lanes[at] for at in left]),
        *(children, open_parents, ready_since, running),
        first_come=model.traits.order == "first_ready" and not has_priorities(model),
        slowdown=model.slowdown,
        passive=passive,
        outside=[*model.outside, *model.relief],
        foreign={place for place, at in enumerate(left) if at >= own} if model.company else (),
    )
    return plan, left, ahead
