"""The changes that what-if can make, and what each does to a model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from analytics.whatif.model import Model, Piece
from monitor.admission.admit import Gate
from monitor.lib.wording import Sentence, TaskName, duration

Kind = Literal[
    "limit",
    "load",
    "weight",
    "priority",
    "exclusive",
    "together",
    "scale",
    "duration",
    "split",
    "drop",
    "tries",
]
INSTALLATION = "installation"  # as the subject of a limit
PAIRS = ("exclusive", "together", "drop")


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    subject: str = ""  # a task; of a limit or a load, "" for the run's, or as in group:NAME
    value: float | None = None  # None lifts a limit
    other: str = ""  # the second of a pair
    run: str = ""  # the linked run that it is made in

    @property
    def is_of_a_limit(self) -> bool:
        return self.kind in ("limit", "load")

    @property
    def gate(self) -> Gate:
        scope, _, name = self.subject.partition(":")
        return Gate(self.kind, scope or "scenario", name)  # type: ignore[arg-type]

    @property
    def written(self) -> str:
        """As in a URL, or after its option."""
        prefix = f"{self.run}/" if self.run else ""
        if self.kind in PAIRS:
            return f"{prefix}{self.subject},{prefix}{self.other}"
        value = "none" if self.value is None else f"{self.value:.10g}"
        return f"{prefix}{self.subject or 'run'}={value}" if self.subject or prefix else value

    def described(self, titles: Mapping[str, TaskName]) -> Sentence:
        task, other = titles.get(self.subject, self.subject), titles.get(self.other, self.other)
        value = self.value or 0
        if self.is_of_a_limit:
            size = f"no {self.kind}" if self.value is None else f"a {self.kind} of {value:g}"
            where = "the installation" if self.subject == INSTALLATION else self.subject.replace(":", " ", 1)
            size += f" on {where}" if where else ""
            return [f"{size} in {self.run}" if self.run else size]
        sentences: dict[Kind, Sentence] = {
            "weight": [task, f" at weight {value:g}"],
            "priority": [task, f" at priority {value:.0f}"],
            "exclusive": [task, " never beside ", other],
            "together": [task, " allowed beside ", other],
            "scale": [task, f" taking {value * 100:.4g}% of its time"],
            "duration": [task, f" taking {duration(value)}"],
            "split": [task, f" split in {value:.0f}"],
            "drop": [other, " not waiting for ", task],
            "tries": [task, " tried only once" if value == 1 else f" tried at most {value:.0f} times"],
        }
        return sentences[self.kind]


def subject_of(gate: Gate) -> str:
    return "" if gate.scope == "scenario" else f"{gate.scope}:{gate.name}" if gate.name else gate.scope


def changed(model: Model, changes: Iterable[Change]) -> Model:
    """A change to a task that this run does not have changes nothing."""
    for change in sorted(changes, key=lambda it: list(EFFECTS).index(it.kind)):
        names = {change.subject, change.other} - {""}
        if change.run and (around := model.around):
            other = changed(around.models[change.run], [replace(change, run="")])
            model = replace(model, around=replace(around, models=around.models | {change.run: other}))
        elif change.is_of_a_limit or names <= model.tasks.keys():
            model = _in_company(EFFECTS[change.kind](model, change), change)
    return model


def _in_company(model: Model, change: Change) -> Model:
    is_for_all = change.is_of_a_limit and change.gate.scope in ("connection", "installation")
    company = [
        it._replace(model=changed(it.model, [change])) if is_for_all or it.is_sibling else it
        for it in model.company
    ]
    return replace(model, company=company) if company else model


def _capacity(model: Model, change: Change) -> Model:
    capacity = {gate: value for gate, value in model.capacity.items() if gate != change.gate}
    capacity |= {} if change.value is None else {change.gate: change.value}
    return replace(model, capacity=capacity, relief=[it for it in model.relief if it[1] != change.gate])


def _weight(model: Model, change: Change) -> Model:
    task = model.tasks[change.subject] | {"weight": change.value or 0}
    return replace(model, tasks=model.tasks | {change.subject: task})


def _priority(model: Model, change: Change) -> Model:
    tasks, pending, moved = model.tasks.copy(), [change.subject], {change.subject}
    more = int(change.value or 0) - tasks[change.subject].get("priority", 0)
    while pending:
        name = pending.pop()
        tasks[name] = tasks[name] | {"priority": tasks[name].get("priority", 0) + more}
        if model.traits.sums_priorities:
            pending += set(tasks[name]["after"]) - moved
            moved.update(tasks[name]["after"])
    return replace(model, tasks=tasks)


def _together(model: Model, change: Change) -> Model:
    tasks = model.tasks.copy()
    for one, other in (change.subject, change.other), (change.other, change.subject):
        tasks[one] = tasks[one] | {"exclusive": [it for it in tasks[one].get("exclusive", ()) if it != other]}
    return replace(model, tasks=tasks)


def _exclusive(model: Model, change: Change) -> Model:
    """Where the history shows that one of the two suffers from the other, it now runs as it does apart."""
    one = model.tasks[change.subject]
    one = one | {"exclusive": [*one.get("exclusive", ()), change.other]}
    model = replace(model, tasks=model.tasks | {change.subject: one})
    for clash in model.clashes:
        if {clash.task, clash.other} == {change.subject, change.other}:
            model = _relieved(model, clash.task, clash.other, clash.apart)
    return model


def _relieved(model: Model, task: str, other: str, apart: float) -> Model:
    others = [it for it in model.pieces if it.task == other and it.attempt]
    own = [it for it in model.pieces if it.task == task and it.attempt and it.start >= model.now]
    if not any(it.start < theirs.end and theirs.start < it.end for it in own for theirs in others):
        return model
    model = _tries(model, Change("tries", task, 1))
    return _each_attempt(
        model, task, lambda it: it._replace(work=apart if it.failed else min(it.work, apart), failed=False)
    )


def _scale(model: Model, change: Change) -> Model:
    def scaled(piece: Piece) -> Piece:
        factor = change.value or 0
        if piece.until is None:
            return piece._replace(work=piece.work * factor)
        ready = _ready(model, piece)
        return piece._replace(until=ready + (piece.until - ready) * factor)

    return _each_attempt(model, change.subject, scaled)


def _duration(model: Model, change: Change) -> Model:
    """Of its last attempt, under the load that it had."""
    last = [it for it in model.pieces if it.task == change.subject and it.attempt][-1:]

    def timed(piece: Piece) -> Piece:
        if piece is not last[0]:
            return piece
        if piece.until is not None:
            return piece._replace(until=piece.start + (change.value or 0))
        begins = max(piece.start, model.now)
        rate = piece.work / (piece.end - begins) if piece.end > begins else 1
        return piece._replace(work=max((change.value or 0) - (begins - piece.start), 0) * rate)

    return _each_attempt(model, change.subject, timed)


def _split(model: Model, change: Change) -> Model:
    """Its last attempt becomes equal parts, which may run side by side."""
    pieces, parts = model.pieces.copy(), int(change.value or 1)
    own = [at for at, it in enumerate(pieces) if it.task == change.subject and it.attempt]
    if not own or pieces[own[-1]].start < model.now or pieces[own[-1]].until is not None:
        return model
    whole = pieces[own[-1]]
    pieces[own[-1]] = Piece(whole.task, tuple(range(len(pieces), len(pieces) + parts)), whole.end, whole.end)
    pieces += [whole._replace(work=whole.work / parts, part=part) for part in range(1, parts + 1)]
    return replace(model, pieces=pieces)


def _drop(model: Model, change: Change) -> Model:
    parent, child = change.subject, model.tasks[change.other]
    child = child | {"after": [it for it in child["after"] if it != parent]}
    if "own_after" in child:
        child["own_after"] = [it for it in child["own_after"] if it != parent]
    gone = {at for at, it in enumerate(model.pieces) if it.task == parent} | {model.stand_ins.get(parent)}
    gone -= {model.stand_ins[it] for it in child["after"] if it in model.stand_ins}
    pieces = [
        it._replace(after=tuple(at for at in it.after if at not in gone)) if it.task == change.other else it
        for it in model.pieces
    ]
    # A task that now has nothing before it still waits for the run's start-up.
    startup = min((it.delay for it in model.pieces if it.attempt and not it.after), default=0)
    pieces = [
        it._replace(delay=it.delay + startup) if old.after and not it.after else it
        for old, it in zip(model.pieces, pieces, strict=True)
    ]
    return replace(model, pieces=pieces, tasks=model.tasks | {change.other: child})


def _tries(model: Model, change: Change) -> Model:
    """It ends as it did, but sooner: its earliest failed attempts, and the pauses after them, are gone."""
    pieces = model.pieces.copy()
    own = [at for at, it in enumerate(pieces) if it.task == change.subject and it.attempt]
    for at, following in pairwise(own[: max(len(own) - int(change.value or 1), 0) + 1]):
        if (piece := pieces[at]).failed and piece.start >= model.now:
            pieces[at] = Piece(piece.task, piece.after, piece.start, piece.start)
            pieces[following] = pieces[following]._replace(delay=piece.delay)
    return replace(model, pieces=pieces)


def _each_attempt(model: Model, task: str, edit: Callable[[Piece], Piece]) -> Model:
    pieces = [
        edit(it) if it.task == task and it.attempt and it.end >= model.now else it for it in model.pieces
    ]
    return replace(model, pieces=pieces)


def _ready(model: Model, piece: Piece) -> float:
    return max([model.now, *(model.pieces[at].end for at in piece.after)])


# In the order in which they are applied.
EFFECTS: dict[Kind, Callable[[Model, Change], Model]] = {
    "limit": _capacity,
    "load": _capacity,
    "weight": _weight,
    "drop": _drop,
    "priority": _priority,
    "together": _together,
    "exclusive": _exclusive,
    "tries": _tries,
    "duration": _duration,
    "scale": _scale,
    "split": _split,
}
