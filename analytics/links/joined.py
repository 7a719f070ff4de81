"""The attempts of all linked runs as one graph. Times are seconds since the start of the chain's own run.

An attempt that waits for another run, or starts one, is cut into segments at those moments. So a sensor is an
instant at its start, and the rest after its target has ended; and a contained run lies between two segments.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from math import inf
from typing import NamedTuple

from analytics.links.chain import ROOT, Chain, Member, Tie
from monitor.analysis.precedence import CLOCK_SKEW, END, Node, Precedence
from monitor.analysis.snapshot import Task
from monitor.documents.states import COMPLETED, SUCCESSES

RUN_START = Task("", "finished", [], [], {"name": ""})


class Place(NamedTuple):
    """A node in its own run's graph. Without one, it is that run's start."""

    member: Member
    node: Node | None


class Joined(Precedence):
    """It has only the nodes that the chain's own run depends on."""

    def __init__(self, chain: Chain) -> None:
        self.chain, self.run = chain, chain.root.run
        self.place: dict[Node, Place] = {}
        self.polls: set[Node] = set()  # the segments in which a sensor has yet to notice its target
        self.has_a_cycle = False
        self._shift = {it: chain.shift(it) for it in chain.members.values()}
        self._segments: dict[Place, list[Node]] = {}
        self._holders: dict[Node, list[Node]] = {}
        self._awaited = defaultdict[Place, list[Place]](list)  # it could not end before these
        self._needed = defaultdict[Place, list[Place]](list)  # it could not start before these
        self._started = defaultdict[Place, list[Member]](list)  # the runs that began during it
        self._began_in = defaultdict[Member, list[Node]](list)
        self._triggered: set[Member] = set()
        self._polling: set[Place] = set()
        for tie in chain.ties:
            {"trigger": self._add_trigger, "wait": self._add_wait, "inside": self._add_inside}[tie.kind](tie)
        self._connect()
        root = chain.root
        self.nodes = self._in_order(self.last_of(root, it) for it in root.graph.nodes)
        of_task: dict[str, list[Node]] = {}
        for node in self.nodes:
            if node.attempt:
                of_task.setdefault(self.place[node].member.full_name(node.task.name), []).append(node)
        self.of_task = {**of_task}

    def could_hold(self, node: Node) -> list[Node]:
        return self._holders[node]

    def last_of(self, member: Member, node: Node | None) -> Node:
        return self._segments[Place(member, node)][-1]

    def is_cut(self, member: Member, node: Node) -> bool:
        """Part of its time is another run's."""
        return bool(self._awaited.get(Place(member, node)))

    def own_time(self, member: Member, node: Node) -> float:
        return sum(it.end - it.start for it in self._segments[Place(member, node)])

    def rest(self, member: Member, node: Node) -> float:
        """What an attempt took after all that it waited for had ended."""
        last = self.last_of(member, node)
        return last.end - last.start

    def awaited(self, member: Member, node: Node) -> list[Place]:
        return self._awaited.get(Place(member, node), [])

    def needed(self, member: Member, node: Node | None) -> list[Place]:
        return self._needed.get(Place(member, node), [])

    def triggers(self, member: Member) -> list[Node]:
        """The segments whose ends began the run."""
        return self._holders[self.last_of(member, None)] if member in self._triggered else []

    def is_midway(self, segment: Node) -> bool:
        return self._segments[self.place[segment]][-1] is not segment

    def end_of(self, place: Place) -> float:
        return self._shift[place.member] + (
            place.node.end if place.node else self.chain.start_of(place.member)
        )

    def _add_trigger(self, tie: Tie) -> None:
        above, below = self.chain.members[tie.above], self.chain.members[tie.below]
        began = self.end_of(Place(below, None)) - self._shift[above] if below.has_started else inf
        for name in above.awaited(tie.above_task):
            begun = [it for it in above.graph.of_task.get(name, ()) if it.start <= began + CLOCK_SKEW]
            if not begun:
                continue
            node = begun[-1]
            if node.end <= began + CLOCK_SKEW and not self._waits_for(above, name, below):
                self._needed[Place(below, None)].append(Place(above, node))
            elif tie.above_task:
                self._started[Place(above, node)].append(below)
            else:
                continue
            self._triggered.add(below)

    def _waits_for(self, member: Member, task: str, other: Member) -> bool:
        ties = self.chain.ties_into(member)
        return any(it.kind == "wait" and (it.task, it.above) == (task, other.name) for it in ties)

    def _add_wait(self, tie: Tie) -> None:
        above, below = self.chain.members[tie.above], self.chain.members[tie.below]
        if not tie.task:
            start = Place(below, None)
            self._needed[start] += self._done_by(above, tie.above_task, self.end_of(start)) or ()
            return
        task, shift = below.run.tasks[tie.task], self._shift[below]
        is_sensor = task.details.get("sensor") or self.chain.has_started_it(tie)
        nodes = below.graph.of_task.get(tie.task, [])
        for node in (it for it in nodes if it.attempt):
            place = Place(below, node)
            if not is_sensor and (before := self._done_by(above, tie.above_task, shift + node.start)):
                self._needed[place] += before
            elif is_sensor or not tie.is_inferred:
                found = self._done_by(above, tie.above_task, shift + node.end)
                if not found and not (
                    _succeeded(node) and (task.state in COMPLETED or node is not nodes[-1])
                ):
                    found = self._frontier(above, tie.above_task, {below})
                self._awaited[place] += found or ()
                self._polling |= {place} if is_sensor else set()

    def _add_inside(self, tie: Tie) -> None:
        inner, outer = self.chain.members[tie.above], self.chain.members[tie.below]
        if (number := self.chain.attempt_of(tie)) is None:
            return
        attempts, nodes = outer.run.tasks[tie.task].attempts, outer.graph.of_task.get(tie.task, ())
        for place in (Place(outer, it) for it in nodes if it.attempt is attempts[number]):
            self._started[place].append(inner)
            self._triggered.add(inner)
            if number == len(attempts) - 1:  # all of an earlier attempt is retry
                last = [Place(inner, its[-1]) for its in inner.graph.of_task.values()]
                if not attempts[number].running:  # what outlasted it did not hold it
                    last = [it for it in last if self.end_of(it) <= self.end_of(place) + CLOCK_SKEW]
                self._awaited[place] += last or [Place(inner, None)]

    def _done_by(self, member: Member, task: str, moment: float) -> list[Place] | None:
        """The attempts with which it had succeeded by then. None if it had not."""
        by, found = moment - self._shift[member] + CLOCK_SKEW, []
        is_whole = not task and member.run.details["state"] == "finished"
        for name in member.awaited(task):
            nodes = member.graph.of_task.get(name, ())
            begun = [it for it in nodes if it.end <= by or it.start < by - 2 * CLOCK_SKEW]
            if done := [it for it in begun[-1:] if it.end <= by and (is_whole or _succeeded(it))]:
                found.append(Place(member, done[-1]))
            elif nodes or not (is_whole or member.run.tasks[name].state in COMPLETED):
                return None
            elif (join := member.graph.join_of(name)) and join.end <= by:
                found.append(Place(member, join))
        return found or None

    def _frontier(self, member: Member, task: str, seen: set[Member]) -> list[Place]:
        """How far the work towards a task that has not succeeded has come."""
        found, pending = [], member.awaited(task)
        reached = set(pending)
        for name in pending:
            if nodes := member.graph.of_task.get(name):
                found.append(Place(member, nodes[-1]))
            else:
                pending += (new := [it for it in member.run.tasks[name].parents if it not in reached])
                reached.update(new)
        for tie in self.chain.ties_into(member):
            is_ahead = tie.task in reached if tie.task else not member.has_started
            is_ahead &= tie.kind != "inside" and tie.task not in member.graph.of_task
            if is_ahead and (above := self.chain.members[tie.above]) not in seen:
                seen.add(above)
                found += self._frontier(above, tie.above_task, seen)
        return found or [Place(member, None)] * member.has_started

    def _connect(self) -> None:
        for member in self.chain.members.values():
            for node in None, *member.graph.nodes:
                self._cut(Place(member, node))
        for member in self.chain.members.values():
            start = self.last_of(member, None)
            self._holders[start] = self._began_in[member] + self._nodes(self.needed(member, None))
            if self._holders[start] and member not in self._triggered:  # its schedule held it too
                self._holders[start].append(clock := Node(RUN_START, start.start, start.end, 0))
                self._holders[clock], self.place[clock] = [], Place(member, None)
            for node in member.graph.nodes:
                own = [self.last_of(member, it) for it in member.graph.could_hold(node)]
                first = self._segments[Place(member, node)][0]
                self._holders[first] = (own or [start]) + self._nodes(self.needed(member, node))
        for place in self._awaited.keys() | self._started.keys():
            self._connect_segments(place)

    def _cut(self, place: Place) -> None:
        member, node = place
        start = end = self.end_of(place)
        if node:
            start = self._shift[member] + node.start
        ends = []
        for other in sorted(self._started.get(place, ()), key=lambda it: self.end_of(Place(it, None))):
            ends.append((min(max(self.end_of(Place(other, None)), start), end), other))
        times = [*[start] * bool(self._awaited.get(place)), *(time for time, _ in ends), end]
        segments = self._segments[place] = []
        for time in times:
            segment = Node(RUN_START, start, time, 0)
            if node:
                segment.task, segment.attempt, segment.joins = node.task, node.attempt, node.joins
            segments.append(segment)
            self.place[segment], start = place, time
        for (_, other), segment in zip(ends, segments[-len(ends) - 1 :], strict=False):
            self._began_in[other].append(segment)

    def _connect_segments(self, place: Place) -> None:
        segments = self._segments[place]
        for before, segment in pairwise(segments):
            self._holders[segment] = [before]
        for awaited in self._awaited.get(place, ()):
            own_start = next((it for it in self._began_in[awaited.member] if it in segments), segments[0])
            later, node = segments[segments.index(own_start) + 1 :], self.last_of(*awaited)
            segment = next((it for it in later if it.end >= node.end), segments[-1])
            segment.start = min(max(segment.start, node.end), segment.end)
            self._holders[segment].append(node)
            if place in self._polling:
                self.polls.add(segment)

    def _nodes(self, places: list[Place]) -> list[Node]:
        return [self.last_of(*it) for it in places]

    def _in_order(self, goals: Iterable[Node]) -> list[Node]:
        """Each after all that could hold it. An edge that closes a cycle is dropped."""
        order: list[Node] = []
        is_done: dict[Node, bool] = {}
        for goal in goals:
            stack = [] if goal in is_done else [(goal, iter(tuple(self._holders[goal])))]
            is_done.setdefault(goal, False)
            while stack:
                node, holders = stack[-1]
                if (holder := next(holders, None)) is None:
                    is_done[node], node.position = True, len(order)
                    order.append(stack.pop()[0])
                elif holder not in is_done:
                    is_done[holder] = False
                    stack.append((holder, iter(tuple(self._holders[holder]))))
                elif not is_done[holder]:
                    self._holders[node].remove(holder)
                    self.has_a_cycle = True
        return order

    def holder(self, node: Node) -> Node | None:
        """Of two that ended together, it is the one in the node's own run."""
        if not (holders := self._holders[node]):
            return None
        latest, own = max(map(END, holders)), self.place[node].member
        return min(
            (it for it in holders if it.end == latest),
            key=lambda it: (
                self.place[it].member is not own,
                self.place[it].member.name != ROOT,
                _name(self, it),
            ),
        )


def _name(graph: Joined, node: Node) -> tuple[str, str]:
    member, own = graph.place[node]
    return member.name, own.real.task.name if own else ""


def _succeeded(node: Node) -> bool:
    """One without an attempt is a resolution by hand."""
    return node.attempt is None or node.attempt.outcome in SUCCESSES
