"""A run as the simulator replays it: each attempt's work, and the delays that no lever explains."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

from analytics.history.clashes import Clash
from monitor.admission import levers
from monitor.admission.admit import Gate
from monitor.analysis.limits import Limit, limit_named_in
from monitor.analysis.precedence import Node
from monitor.analysis.scheduling import JITTER, Scheduling
from monitor.analysis.snapshot import Snapshot, Span
from monitor.analysis.spans import Curve, common, joined, total
from monitor.analysis.traits import Traits
from monitor.documents.schema import TaskDocument, WaitDocument

LEVERS = ("name", "after", "own_after", "group", "connection", "weight", "priority", "exclusive", "slotless")
INSTANT = 0.001  # an empty task takes microseconds
LONGEST_LEAD = 10  # times the longest hand-over: past that, the task did not wait for this slot


class Piece(NamedTuple):
    """An attempt; or, with no `attempt`, a resolution by hand or the stand-in for a task that never ran."""

    task: str
    after: tuple[int, ...]
    start: float  # as it was
    end: float
    work: float = 0  # what it would take alone; of one that is running, what is left
    delay: float = 0
    lead: float = 0  # its hand-over, during which it has its slot
    attempt: bool = False
    failed: bool = False
    until: float | None = None  # a sensor ends when what it watches comes, however soon it starts
    is_cut_off: bool = False  # it was cancelled, so its end tells nothing of when the run could end
    part: int = 0  # from 1, of a task that is split


class Moment(NamedTuple):
    """The end of a piece of some run, or its start; with no piece, the start of that run."""

    run: str
    piece: int | None
    is_its_start: bool = False
    plus: float = 0


class Coupling(NamedTuple):
    """A piece ends `rest` after the last of some moments. With no piece, that is when its run starts."""

    run: str
    piece: int | None
    after: list[Moment]
    rest: float
    own_work: float = 0  # what the piece takes if nothing keeps it
    was: Piece | None = None  # a change to its own time overrules the coupling
    is_a_floor: bool = False  # the run has a schedule, and never starts before that


@dataclass(frozen=True, slots=True)
class Around:
    """The linked runs, by their names in the chain. The goal is always in the chain's own run."""

    focus: str  # the run whose model this belongs to
    models: "dict[str, Model]"
    shifts: dict[str, float]
    starts: dict[str, float]
    couplings: list[Coupling]

    def seen_from(self, name: str) -> "Model":
        return replace(self.models[name], around=replace(self, focus=name))


class Neighbour(NamedTuple):
    """Another run that needed the same limits at the same time."""

    model: "Model"
    shift: float  # its start, in seconds since that of the run itself
    owner: int  # of its scenario's and groups' limits; 0 where they are the run's own
    is_sibling: bool  # it is of the same scenario, so a change is made in it too


@dataclass(frozen=True, slots=True)
class Model:
    pieces: list[Piece]
    tasks: dict[str, TaskDocument]  # parents first; a change replaces one, since they are shared with the run
    stand_ins: dict[str, int]  # by task that never ran
    capacity: dict[Gate, float]
    traits: Traits
    closing: float  # from the last task's end to the run's
    now: float  # of a run that is running: what began before it stays as it is
    chains: Mapping[str, float] = field(default_factory=dict)  # the dispatcher's, by typical durations
    positions: Mapping[str, int] = field(default_factory=dict)
    slowdown: Sequence[float] = ()
    clashes: Sequence[Clash] = ()
    outside: Sequence[tuple[float, Gate, float]] = ()
    relief: Sequence[tuple[float, Gate, float]] = ()  # likewise, less than nothing, while a limit was higher
    around: Around | None = None
    company: Sequence[Neighbour] = ()
    left_out: int = 0  # of its company, for being too many
    is_cancelled: bool = False
    date: dt.date | None = None
    run_id: int = 0
    multiday: Mapping[str, str] = field(default_factory=dict)  # of the tasks that wait for its company

    def __reduce__(self) -> tuple[object, ...]:
        """The pool needs only the tasks' levers, and their attempts would take long to send."""
        levers = {
            name: {it: task.get(it) for it in LEVERS if it in task} for name, task in self.tasks.items()
        }
        return Model, tuple(levers if it.name == "tasks" else getattr(self, it.name) for it in fields(self))

    @property
    def size(self) -> int:
        """The pieces that one replay of it plays."""
        models = self.around.models.values() if self.around else [self]
        return sum(len(it.pieces) + sum(len(other.model.pieces) for other in it.company) for it in models)


class Beside(NamedTuple):
    """The runs that are replayed together, by the endings with which a recorded wait names them."""

    tasks: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    limits: frozenset[str] = frozenset()  # as they were before a change in mid-run

    def has_all(self, wait: WaitDocument, run: Snapshot) -> bool:
        return all(it in run.tasks or it.endswith(self.tasks) for it in wait.get("tasks", ()))


def gate_of(limit: Limit, owner: int = 0) -> Gate:
    return owned(Gate(limit.lever, "scenario" if limit.scope == "run" else limit.scope, limit.name), owner)


def owned(gate: Gate, owner: int) -> Gate:
    return gate._replace(owner=owner) if gate.scope in ("scenario", "group") else gate


def model_of(
    scheduling: Scheduling,
    traits: Traits,
    now: float = 0,
    typical: Mapping[str, float] | None = None,
    slowdown: Sequence[float] = (),
    clashes: Sequence[Clash] = (),
    beside: Beside = Beside(),  # noqa: B008
) -> Model:
    """For a run that is running, `scheduling` is of its predicted continuation."""
    run, graph = scheduling.run, scheduling.graph
    pieces = _Pieces(scheduling, now, slowdown, beside)
    pieces.is_ours = traits.order == "dispatcher"
    tasks = {name: task.details for name, task in run.tasks.items()}
    for name, nodes in graph.of_task.items():
        if not traits.empty_tasks_take_slots and all(node.end - node.start < INSTANT for node in nodes):
            tasks[name] = tasks[name] | {"slotless": True}
    after = run.parents
    return Model(
        pieces=list(map(pieces.piece, graph.nodes)),
        tasks=tasks,
        stand_ins={name: join.position for name in run.tasks if (join := graph.join_of(name))},
        capacity={gate_of(limit): limit.value for limit in scheduling.limits},
        traits=traits,
        closing=0
        if now
        else run.duration - max((it.end for it in graph.nodes if not _is_cut_off(it)), default=0),
        now=now,
        chains=levers.remaining_chains({it: typical.get(it, 0) for it in after}, after) if typical else {},
        positions={it["name"]: at for at, it in enumerate(run.details["tasks"])} if pieces.is_ours else {},
        slowdown=slowdown,
        clashes=clashes,
        is_cancelled=run.details["state"] == "cancelled",
        date=run.details.get("date"),
        multiday={
            name: task.details["multiday"]
            for name, task in (run.tasks.items() if pieces.follows_dates else ())
            if task.details.get("multiday", "independent") != "independent"
        },
    )


class _Pieces:
    is_ours = False  # our dispatcher ran it

    def __init__(self, scheduling: Scheduling, now: float, slowdown: Sequence[float], beside: Beside) -> None:
        self.scheduling, self.graph, self.run, self.now = scheduling, scheduling.graph, scheduling.run, now
        running = scheduling.running
        rates = [1 / slowdown[min(int(it), len(slowdown) - 1)] for it in running.values] if slowdown else []
        self._work_until = Curve(running.times, rates).integral() if slowdown else float
        self._partners = levers.partners(self.run.details["tasks"])
        self._modelled, self._beside = {*map(str, scheduling.limits), *beside.limits}, beside
        dates = (it.get("subject", "") for it in scheduling.recorded if it["reason"] == "earlier_date")
        self.follows_dates = bool(beside.dates) and all(it.endswith(beside.dates) for it in dates)

    def piece(self, node: Node) -> Piece:
        after, is_cut_off = tuple([it.position for it in node.holders]), _is_cut_off(node)
        was, ready = (
            (node.task.name, after, node.start, node.end),
            min(node.holder.end if node.holder else 0, node.start),
        )
        if node.attempt is None:
            return Piece(*was, delay=node.start - ready, is_cut_off=is_cut_off)
        if node.task.details.get("sensor"):
            return Piece(
                *was, attempt=True, failed=node.attempt.failed, until=node.end, is_cut_off=is_cut_off
            )
        work = self._work_until(node.end) - self._work_until(min(max(node.start, self.now), node.end))
        # A delay that the forecast expects of our dispatcher was other runs', and those are replayed.
        if 0 < self.now <= node.start and self.is_ours and not node.previous:
            delay, lead = max(self.now - ready, 0), self.scheduling.handover
        else:
            delay, lead = self._before(node, ready)
        return Piece(*was, work, delay, lead, True, node.attempt.failed, None, is_cut_off)

    def _before(self, node: Node, ready: float) -> tuple[float, float]:
        """What no lever explains, such as start-up, a backoff or a hold; and its own hand-over."""
        assert node.attempt
        usual, longest = self.scheduling.handover, self.scheduling.longest_handover
        up, freed = self.scheduling.first_start - usual, self._slot_freed[node.position]
        recorded = node.attempt.details.get("waits")
        waits = [self._span(it) for it in recorded if self._by_a_lever(it)] if recorded else []
        for since, until in waits:
            up, freed = min(up, since), max(freed, until - usual)
        begins = min(max(ready, self.now, up), node.start)
        if waits and self._beside.tasks and not self.is_ours:  # another run's task may just have come first
            since, until = waits[0]
            begins = min(max(begins, min(since + JITTER, until)), node.start)
        gap, lead = node.start - begins, node.start - min(max(begins, freed), node.start)
        if gap <= longest:
            return begins - ready, lead
        if recorded:
            unexplained = gap - total(common([(begins, node.start)], joined(waits)))
        elif node.previous and node.previous.end >= ready:
            unexplained = gap
        elif lead < gap <= LONGEST_LEAD * longest:
            unexplained = 0
        else:
            unexplained = 0 if 2 * self._held_up(node, begins) >= gap else gap
        if unexplained > longest:
            return begins - ready + unexplained - usual, usual
        return begins - ready, lead if lead <= LONGEST_LEAD * longest and lead < gap else usual

    @cached_property
    def _slot_freed(self) -> list[float]:
        """Under a limit of n, each start takes the slot of the attempt that ended n places before it."""
        freed = [0.0] * len(self.graph.nodes)
        for limit in (it for it in self.scheduling.limits if it.lever == "limit"):
            nodes = [it for task in limit.tasks for it in self.graph.of_task.get(task.name, ()) if it.attempt]
            later = sorted(nodes, key=lambda it: it.start)[int(limit.value) :]
            for node, end in zip(later, sorted(it.end for it in nodes), strict=False):
                freed[node.position] = max(freed[node.position], end)
        return freed

    def _held_up(self, node: Node, since: float) -> float:
        others = (
            it for name in self._partners.get(node.task.name, ()) for it in self.graph.of_task.get(name, ())
        )
        excluded = total(common([(since, node.start)], joined((it.start, it.end) for it in others)))
        limits = self.scheduling.limits_on(node.task)
        return max([excluded, *(_without_room(it, node, since) for it in limits)])

    def _by_a_lever(self, wait: WaitDocument) -> bool:
        if wait["reason"] == "exclusive":
            return self._beside.has_all(wait, self.run)
        if wait["reason"] == "earlier_date":
            return self.follows_dates
        return wait["reason"] == "limit" and limit_named_in(wait) in self._modelled

    def _span(self, wait: WaitDocument) -> Span:
        return self.run.offset(wait["started_at"]), self.run.offset(wait["finished_at"])


def _is_cut_off(node: Node) -> bool:
    return node.real.task.state == "cancelled"


def _without_room(limit: Limit, node: Node, since: float) -> float:
    if limit.cost(node.task) > 1:
        return total(limit.no_room(limit.cost(node.task), since, node.start))
    return limit.nearly_full_until(node.start) - limit.nearly_full_until(since)
