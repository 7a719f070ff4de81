"""Which attempts could have held which: the graph that the path, slack, gain and waits are read from."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from monitor.analysis.snapshot import Attempt, Snapshot, Task
from monitor.documents.states import SUCCESSES

CLOCK_SKEW = 1.0000005  # a second, and half the resolution of a stored time


@dataclass(slots=True, eq=False)
class Node:
    """An attempt, a resolution by hand, or the join of all that precedes a task that never ran."""

    task: Task
    start: float
    end: float
    position: int  # everything that could hold it comes earlier
    overlap: float = 0  # by how much a child that it held can seem to have started before its end
    attempt: Attempt | None = None
    previous: "Node | None" = None
    joins: "list[Node] | None" = None
    latest: "Node | None" = None  # of a join: the attempt in it that ended last
    holders: "Sequence[Node]" = ()
    holder: "Node | None" = None

    @property
    def real(self) -> "Node":
        return self.latest or self

    @property
    def holds_from(self) -> float:
        return self.end - self.overlap


END = attrgetter("end")


class Precedence:
    def __init__(self, run: Snapshot) -> None:
        self.run = run
        self.nodes: list[Node] = []
        self.of_task: dict[str, Sequence[Node]] = {}
        self._releasing: dict[str, list[Node]] = {}  # those that can hold children, unless all can
        self._joins: dict[str, Node] = {}
        for task in run.tasks.values():
            self._add_attempts(task)
            if task.name not in self.of_task:
                self._add_join(task)

    def could_hold(self, node: Node) -> Sequence[Node]:
        """The task's previous attempt and its parents' attempts, where they ended before `node` started."""
        return node.holders

    def holder(self, node: Node) -> Node | None:
        """What held `node`; None for the run's start. It may be a join: see `Node.real`."""
        return node.holder

    def ready_since(self, task: Task) -> float:
        """When the last parent ended, for a task that has yet to start."""
        return max(map(END, self._ended_parents(task, self.run.duration)), default=0)

    def join_of(self, name: str) -> Node | None:
        """What stands for a task that never ran."""
        return self._joins.get(name)

    def last_finish(self) -> Node | None:
        """Of tasks that end together, one that held another did not end last."""
        ends = [nodes[-1] for nodes in self.of_task.values()]
        latest = max(map(END, ends), default=0)
        tied = [node for node in ends if node.end == latest]
        held_another = (
            {holder.real for node in tied if (holder := self.holder(node))} if len(tied) > 1 else ()
        )
        return _last(node for node in tied if node not in held_another)

    def _ended_parents(self, task: Task, start: float) -> list[Node]:
        ended = []
        pending, seen = [task], {task.name}
        while pending:
            for parent in pending.pop().parents:
                if releasing := self._releasing.get(parent, self.of_task.get(parent)):
                    if (last := releasing[-1]).end - last.overlap <= start:
                        ended.append(last)
                    elif count := bisect_right(releasing, start, key=attrgetter("holds_from")):
                        ended.append(releasing[count - 1])
                elif join := self._joins.get(parent):
                    if join.end <= start:
                        ended.append(join)
                    elif parent not in seen:
                        # Some of the join ended too late, so its members are taken one by one.
                        seen.add(parent)
                        pending.append(join.task)
        return ended

    def _add_attempts(self, task: Task) -> None:
        nodes: list[Node] = []
        node = None
        releasing = []
        resolved_at = task.details.get("resolved_at") if task.state == "resolved" else None
        for attempt in task.attempts:
            # With one time unknown, the attempt is an instant at the other.
            start = attempt.end if attempt.start is None else attempt.start
            if start is None:
                continue
            end = start if attempt.end is None else attempt.end
            node = self._add(Node(task, start, end, len(self.nodes), 0, attempt, node))
            nodes.append(node)
            if attempt.outcome in SUCCESSES:
                node.overlap = CLOCK_SKEW
                releasing.append(node)
            elif attempt.outcome and attempt is task.attempts[-1] and not resolved_at:
                releasing.append(node)
        if resolved_at:
            moment = max([self.run.offset(resolved_at), *map(END, nodes)])
            node = self._add(Node(task, moment, moment, len(self.nodes), previous=node))
            nodes.append(node)
            releasing.append(node)
        if nodes:
            if len(releasing) > 1:
                releasing.sort(key=attrgetter("holds_from"))
            self.of_task[task.name] = tuple(nodes)
            if releasing != nodes:
                self._releasing[task.name] = releasing

    def _add(self, node: Node) -> Node:
        holders = self._ended_parents(node.task, node.start)
        if node.previous and node.previous.end - CLOCK_SKEW <= node.start:
            holders.append(node.previous)
        node.holders, node.holder = tuple(holders), _last(holders)
        self.nodes.append(node)
        return node

    def _add_join(self, task: Task) -> None:
        # Without this one node, a skipped task between two wide layers would cost their product.
        members = self._ended_parents(task, float("inf"))
        if len(members) == 1 and members[0].joins is not None:
            self._joins[task.name] = members[0]  # a chain of them needs only one
        elif last := _last(members):
            join = Node(task, last.end, last.end, len(self.nodes), joins=members, latest=last.real)
            join.holders, join.holder = members, last
            self.nodes.append(join)
            self._joins[task.name] = join


def _last(nodes: Iterable[Node]) -> Node | None:
    """The one that ended last. Ties go to the first name, so the order of the input never matters."""
    last = None
    for node in nodes:
        if (
            last is None
            or node.end > last.end
            or (node.end == last.end and node.real.task.name < last.real.task.name)
        ):
            last = node
    return last
