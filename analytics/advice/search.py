"""Simulates each candidate, on this run first and then, if it has promise, on the earlier ones."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from analytics.advice.candidates import Candidates, retries
from analytics.whatif.changes import Change, changed
from analytics.whatif.model import Model
from analytics.whatif.replay import play
from monitor.analysis.limits import WHOLE, Limit

WORTH_SAYING = 0.01  # of the time to the goal
AS_GOOD = 0.005  # likewise: of limits that do this nearly as well, the lowest is advised
NEARLY_ALL = 0.05  # of a saving, likewise
MUCH_MORE = 0.25  # of what several limits save together, beyond what the best saves alone
MOST_OF_A_LEVER = {"scale": 4, "split": 1, "priority": 2, "weight": 2, "tries": 3}

Try = Callable[[Model, Sequence[Change], Collection[str]], list[float]]


@dataclass(frozen=True, slots=True)
class Saving:
    change: Change
    here: float
    along: Sequence[Change] = ()  # other limits, which would bind next
    before: list[float] = field(default_factory=list)  # in each of the earlier runs

    @property
    def mean(self) -> float:
        return fmean([self.here, *self.before])


@dataclass(frozen=True, slots=True)
class Findings:
    finish: float  # of this run's replay
    savings: list[Saving]
    tried: dict[Change, float]  # what each saved in this run
    ladders: dict[Limit, list[Change]]


def finishes(model: Model, changes: Sequence[Change], goal: Collection[str]) -> list[float]:
    return [play(changed(model, [change])).finish(goal) for change in changes]


def search(
    candidates: Candidates,
    earlier: list[Model],
    goal: Collection[str],
    attempt: Try = finishes,
    expect: Callable[[int], None] = lambda tries: None,
) -> Findings:
    """`expect` is told about how many tries there will be in all."""
    model, ladders = candidates.model, {limit: candidates.values(limit) for limit in candidates.limits()}
    finish = play(model).finish(goal)
    lasting = [*retries([model, *earlier], MOST_OF_A_LEVER["tries"]), *candidates.exclusions()]
    singles = [*candidates.speed_ups(), *candidates.priorities(), *candidates.weights()]
    first = list(dict.fromkeys([*(it for values in ladders.values() for it in values), *singles, *lasting]))
    expect(len(first) + MOST_OF_A_LEVER["split"] + (len(lasting) + len(ladders) + 8) * len(earlier))

    def savings(changes: list[Change]) -> dict[Change, float]:
        return {it: finish - end for it, end in zip(changes, attempt(model, changes, goal), strict=True)}

    tried = savings(first)
    splits = [Change("split", it.subject, 2) for it in _best(singles, tried, finish) if it.kind == "scale"]
    tried |= savings(splits := splits[: MOST_OF_A_LEVER["split"]])
    knees = [_knee(limit, values, tried, finish) for limit, values in ladders.items() if values]
    chosen = [*_best([*knees, *singles, *splits], tried, finish), *lasting]
    found = [Saving(change, tried[change]) for change in chosen]
    alone = max((tried[it] for it in knees), default=0)
    together = _together(candidates, finish, alone, goal)
    for other in earlier:
        before = play(other).finish(goal)
        for saving, end in zip(found, attempt(other, chosen, goal), strict=True):
            saving.before.append(before - end)
        for saving in together:
            saving.before.append(before - play(changed(other, [saving.change, *saving.along])).finish(goal))
    # A pair that fails together is worth parting even where that saves no time.
    failing = {(it.task, it.other) for it in model.clashes if it.kind == "fails"}
    kept = [
        it
        for it in found + together
        # What helps here and costs more in the other runs has helped by luck.
        if (max(it.here, it.mean) >= WORTH_SAYING * finish > 0 and it.mean > 0)
        or (it.change.subject, it.change.other) in failing
    ]
    return Findings(finish, kept, tried, ladders)


def _together(candidates: Candidates, finish: float, alone: float, goal: Collection[str]) -> list[Saving]:
    """Limits that gain little one by one and much at once, each raised no further than it has to be."""
    limits = dict.fromkeys([*candidates.limits(), *(it for it in candidates.waited if it.part == WHOLE)])
    ladders = [values for it in limits if (values := candidates.higher(it))]
    if len(ladders) < 2 or not any(candidates.waited.values()):
        return []

    def saves(changes: Iterable[Change | None]) -> float:
        return finish - play(changed(candidates.model, filter(None, changes))).finish(goal)

    chosen: list[Change | None] = [values[-1] for values in ladders]
    most = saves(chosen)
    if most - alone < max(WORTH_SAYING * finish, MUCH_MORE * most):
        return []
    for at, values in reversed(list(enumerate(ladders))):

        def is_enough(value: Change | None, at: int = at) -> bool:
            return saves([*chosen[:at], value, *chosen[at + 1 :]]) >= (1 - NEARLY_ALL) * most

        options = [None, *values]
        chosen[at] = options[bisect_left(options, True, hi=len(values), key=is_enough)]
    first, *rest = filter(None, chosen)
    return [Saving(first, saves(chosen), rest)] if rest else []


def _knee(limit: Limit, values: list[Change], tried: dict[Change, float], finish: float) -> Change:
    best = max(values, key=tried.__getitem__)
    most, raising = tried[best], tried[best] > 0 and (best.value or 0) > limit.value
    # Each further slot is a further step beyond what the history has seen, for ever less.
    slack = NEARLY_ALL * most if raising else min(AS_GOOD * (finish - most), NEARLY_ALL * abs(most))
    return next(it for it in values if tried[it] >= most - max(slack, 0))


def _best(changes: list[Change], tried: dict[Change, float], finish: float) -> list[Change]:
    found: list[Change] = []
    for change in sorted(dict.fromkeys(changes), key=lambda it: -round(tried[it], 6)):
        room = MOST_OF_A_LEVER.get(change.kind, len(changes)) - sum(it.kind == change.kind for it in found)
        if room > 0 and tried[change] >= WORTH_SAYING * finish / 2:
            found.append(change)
    return found
