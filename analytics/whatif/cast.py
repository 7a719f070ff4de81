"""The pieces of a run and of its company, on one clock, with their needs and their order."""

from typing import Any

from analytics.whatif.model import Model, Neighbour, Piece, owned
from monitor.admission import levers
from monitor.admission.admit import Gate, Needs


class Cast:
    """Each list has an entry for every piece, those of the run itself first."""

    def __init__(self, model: Model) -> None:
        runs = [Neighbour(model, 0, 0, True), *model.company]
        self.begins = min(it.shift for it in runs)
        self.capacity: dict[Gate, float] = {
            owned(gate, it.owner): size for it in reversed(runs) for gate, size in it.model.capacity.items()
        }
        self.pieces: list[Piece] = []
        self.origins: list[float] = []
        self._ranks: list[Any] = []
        self.lanes: list[int] = []
        self.needs = [Needs()]
        firsts = [self._add(it) for it in runs]
        for run, first in zip(runs, firsts, strict=True):
            if run.model.multiday and (date := run.model.date):
                dates = {
                    it.model.date or date: (it.model, at)
                    for it, at in zip(runs, firsts, strict=True)
                    if it.owner == run.owner and (it.model.date or date) < date and not it.model.is_cancelled
                }
                if dates:
                    self._follow(run.model, first, *dates[max(dates)])
        self.order = sorted(range(len(self.pieces)), key=self._ranks.__getitem__)  # as in their queues
        del self._ranks  # they take as much memory as a whole replay

    def _add(self, run: Neighbour) -> int:
        model, shift, first = run.model, run.shift, len(self.pieces)
        self.pieces += [_moved(it, first, shift) for it in model.pieces] if first else model.pieces
        self.origins += [shift] * len(model.pieces)
        self._ranks += _ranks(model, shift)
        lanes, before = levers.Lanes(self.capacity, model.tasks.values(), run.owner), len(self.needs)
        self.lanes += [before + lanes.of(model.tasks[it.task]) if it.attempt else 0 for it in model.pieces]
        self.needs += lanes.needs
        return first

    def _follow(self, model: Model, first: int, earlier: Model, its_first: int) -> None:
        """A multiday task waits for itself in the date before, or for all of that."""
        lasts = {it.task: its_first + at for at, it in enumerate(earlier.pieces) if not it.part}
        for at, piece in enumerate(self.pieces[first : first + len(model.pieces)], first):
            if piece.attempt and (way := model.multiday.get(piece.task)):
                awaited = lasts.values() if way == "fully_processed" else [lasts.get(piece.task)]
                ended = [it for it in awaited if it is not None and self.pieces[it].end <= piece.start]
                # Its delay counts from its own parents, so it passes while the earlier date is at work.
                self.pieces.append(
                    Piece(piece.task, piece.after, piece.start, piece.start, delay=piece.delay)
                )
                self.origins.append(self.origins[at])
                self._ranks.append(self._ranks[at])
                self.lanes.append(0)
                self.pieces[at] = piece._replace(after=(len(self.pieces) - 1, *ended), delay=0)


def priorities(model: Model) -> dict[str, int]:
    own = {name: task.get("priority", 0) for name, task in model.tasks.items()}
    if model.traits.sums_priorities or not has_priorities(model):
        return own
    after = {name: task.get("own_after", task["after"]) for name, task in model.tasks.items()}
    return levers.inherited_priorities(own, after)


def has_priorities(model: Model) -> bool:
    return any(task.get("priority") for task in model.tasks.values())


def _ranks(model: Model, shift: float) -> list[Any]:
    priority = priorities(model)
    if model.traits.order != "dispatcher":
        return [(-priority[it.task], it.start + shift, it.task) for it in model.pieces]
    ranks = {
        it: (
            levers.rank(priority[it], model.date, model.chains.get(it, 0), model.positions[it]),
            model.run_id,
        )
        for it in priority
    }
    return [ranks[it.task] for it in model.pieces]


def _moved(piece: Piece, places: int, seconds: float) -> Piece:
    return piece._replace(
        after=tuple(it + places for it in piece.after),
        start=piece.start + seconds,
        end=piece.end + seconds,
        until=None if piece.until is None else piece.until + seconds,
    )
