"""A run as the simulator replays it: each attempt's work, and the delays that no lever explains."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

from analytics.history.clashes import Clash
from monitor.admission import levers
from monitor.admission.admit import Gate
from monitor.analysis.limits import Limit, limit_named_in
from monitor.analysis.precedence import Node, Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Span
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


@dataclass(frozen=True, slots=True)
class Model:
    pieces: list[Piece]
    tasks: dict[str, TaskDocument]  # their levers, parents first
    stand_ins: dict[str, int]  # by task that never ran
    capacity: dict[Gate, float]
    traits: Traits
    closing: float  # from the last task's end to the run's
    now: float  # of a run that is going: what began before it stays as it is
    chains: Mapping[str, float] = field(default_factory=dict)  # the dispatcher's, by typical durations
    positions: Mapping[str, int] = field(default_factory=dict)
    slowdown: Sequence[float] = ()
    clashes: Sequence[Clash] = ()
    outside: Sequence[tuple[float, Gate, float]] = ()
    around: Around | None = None


def gate_of(limit: Limit) -> Gate:
    return Gate(limit.lever, "scenario" if limit.scope == "run" else limit.scope, limit.name)


def model_of(
    scheduling: Scheduling,
    traits: Traits,
    now: float = 0,
    typical: Mapping[str, float] | None = None,
    slowdown: Sequence[float] = (),
    clashes: Sequence[Clash] = (),
) -> Model:
    """For a run that is going, `scheduling` is of its predicted continuation."""
    run, graph = scheduling.run, scheduling.graph
    pieces = _Pieces(scheduling, now, slowdown)
    tasks = {
        name: cast(TaskDocument, {key: it for key, it in task.details.items() if key in LEVERS})
        for name, task in run.tasks.items()
    }
    for name, nodes in graph.of_task.items():
        if not traits.empty_tasks_take_slots and all(node.end - node.start < INSTANT for node in nodes):
            tasks[name]["slotless"] = True
    after = run.parents
    return Model(
        pieces=list(map(pieces.piece, graph.nodes)),
        tasks=tasks,
        stand_ins={name: join.position for name in run.tasks if (join := graph.join_of(name))},
        capacity={gate_of(limit): limit.value for limit in scheduling.limits},
        traits=traits,
        closing=0 if now else run.duration - max((node.end for node in graph.nodes), default=0),
        now=now,
        chains=levers.remaining_chains({it: typical.get(it, 0) for it in after}, after) if typical else {},
        positions={task["name"]: at for at, task in enumerate(run.details["tasks"])},
        slowdown=slowdown,
        clashes=clashes,
        outside=sorted(_taken_by_other_runs(scheduling)),
    )


class _Pieces:
    def __init__(self, scheduling: Scheduling, now: float, slowdown: Sequence[float]) -> None:
        self.scheduling, self.graph, self.run, self.now = scheduling, scheduling.graph, scheduling.run, now
        running = scheduling.running
        rates = [1 / slowdown[min(int(it), len(slowdown) - 1)] for it in running.values] if slowdown else []
        self._work_until = Curve(running.times, rates).integral() if slowdown else float
        self._partners = levers.partners(self.run.details["tasks"])
        self._modelled = {str(limit) for limit in scheduling.limits}

    def piece(self, node: Node) -> Piece:
        holders = self.graph.could_hold(node)
        piece = Piece(node.task.name, tuple(it.position for it in holders), node.start, node.end)
        ready = min(max((it.end for it in holders), default=0), node.start)
        if node.attempt is None:
            return piece._replace(delay=node.start - ready)
        piece = piece._replace(attempt=True, failed=node.attempt.failed)
        if node.task.details.get("sensor"):
            return piece._replace(until=node.end)
        work = self._work_until(node.end) - self._work_until(min(max(node.start, self.now), node.end))
        delay, lead = self._before(node, ready)
        return piece._replace(work=work, delay=delay, lead=lead)

    def _before(self, node: Node, ready: float) -> tuple[float, float]:
        """What no lever explains, such as start-up, a backoff or a hold; and its own hand-over."""
        assert node.attempt
        usual, longest = self.scheduling.handover, self.scheduling.longest_handover
        begins = min(max(ready, self.now, self.scheduling.first_start - usual), node.start)
        gap = node.start - begins
        lead = node.start - min(max(begins, self._slot_freed.get(node, 0)), node.start)
        if gap <= longest:
            return begins - ready, lead
        if waits := node.attempt.details.get("waits", ()):
            spans = joined(map(self._span, filter(self._by_a_lever, waits)))
            unexplained = gap - total(common([(begins, node.start)], spans))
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
    def _slot_freed(self) -> dict[Node, float]:
        """Under a limit of n, each start takes the slot of the attempt that ended n places before it."""
        freed: dict[Node, float] = {}
        for limit in (it for it in self.scheduling.limits if it.lever == "limit"):
            nodes = [it for task in limit.tasks for it in self.graph.of_task.get(task.name, ()) if it.attempt]
            later = sorted(nodes, key=lambda it: it.start)[int(limit.value) :]
            for node, end in zip(later, sorted(it.end for it in nodes), strict=False):
                freed[node] = max(freed.get(node, 0), end)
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
            return all(name in self.run.tasks for name in wait.get("tasks", ()))
        return wait["reason"] == "limit" and limit_named_in(wait) in self._modelled

    def _span(self, wait: WaitDocument) -> Span:
        return self.run.offset(wait["started_at"]), self.run.offset(wait["finished_at"])


def _without_room(limit: Limit, node: Node, since: float) -> float:
    if limit.cost(node.task) > 1:
        return total(limit.no_room(limit.cost(node.task), since, node.start))
    return limit.nearly_full_until(node.start) - limit.nearly_full_until(since)


def _taken_by_other_runs(scheduling: Scheduling) -> Iterator[tuple[float, Gate, float]]:
    """While a task waited for tasks of other runs, they had all of that limit that this run did not."""
    run, spans = scheduling.run, defaultdict(list)
    for wait in _recorded_waits(scheduling.graph):
        if wait["reason"] == "limit" and any(name not in run.tasks for name in wait.get("tasks", ())):
            subject = limit_named_in(wait)
            spans[subject].append((run.offset(wait["started_at"]), run.offset(wait["finished_at"])))
    for limit in scheduling.limits:
        for start, end in joined(spans[str(limit)]):
            own, taken = limit.in_use.within(start, end), 0.0
            for at, used in {
                start: 0.0,
                **dict(zip(own.times, own.values, strict=True)),
                end: limit.value,
            }.items():
                yield at, gate_of(limit), max(limit.value - used, 0) - taken
                taken = max(limit.value - used, 0)


def _recorded_waits(graph: Precedence) -> Iterator[WaitDocument]:
    return (wait for node in graph.nodes if node.attempt for wait in node.attempt.details.get("waits", ()))
