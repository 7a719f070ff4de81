"""Slack and gain, from a replay of the run with every wait and length as observed."""

from heapq import heappop, heappush
from math import inf

from monitor.analysis.path import Step
from monitor.analysis.precedence import END, Node, Precedence


class Replay:
    """The goal is the end of `last` or, if `of_whole_run`, the last finish of any task."""

    def __init__(self, graph: Precedence, last: Node, of_whole_run: bool) -> None:
        self.graph = graph
        goal = last.end
        self._goal_room = [
            (goal - node.end if goal > node.end else 0) if of_whole_run or node is last else inf
            for node in graph.nodes
        ]
        # How much later each node could end without moving the goal, by position.
        room = self._room = self._goal_room.copy()
        for node in reversed(graph.nodes):
            if room[node.position] < inf:
                ready, latest = self._ready_and_latest(node)
                for holder in graph.could_hold(node):
                    spare = latest - (holder.end if holder.end < ready else ready)
                    if spare < room[holder.position]:
                        room[holder.position] = spare

    def slack(self) -> dict[str, float]:
        """Of each task that can move the goal at all."""
        found: dict[str, float] = {}
        for name, nodes in self.graph.of_task.items():
            for node in nodes:
                if self._room[node.position] < found.get(name, inf):
                    found[name] = self._room[node.position]
        return found

    def gains(self, steps: list[Step]) -> list[float]:
        """For each step, how much sooner the goal comes if its work takes no time.

        The gain ends where the longest chain that avoids the step takes over. Nodes are in order, so
        such a chain has one edge that jumps over the step, and the edge with the least spare time decides.
        """
        jumps = self._jumps(steps)
        gains = []
        open_jumps: list[tuple[float, int]] = []
        for index, step in enumerate(steps):
            for landing, spare in jumps[index].items():
                heappush(open_jumps, (spare, landing))
            while open_jumps and open_jumps[0][1] <= index:
                heappop(open_jumps)
            gains.append(max(min(step.work, open_jumps[0][0] if open_jumps else inf), 0))
        return gains

    def _jumps(self, steps: list[Step]) -> list[dict[int, float]]:
        """`jumps[i][j]` is the least spare time of an edge that passes over steps `i` to `j - 1`."""
        on_path = {step.counted for step in steps}
        longest_work = max(step.work for step in steps)
        jumps: list[dict[int, float]] = [{} for _ in range(len(steps) + 1)]

        def add(leaves: int, lands: int, spare: float) -> None:
            if leaves < lands and spare < jumps[leaves].get(lands, longest_work):
                jumps[leaves][lands] = spare

        steps_through: list[int] = []  # by position: how many steps lie at or before the node
        passed = 0
        for node in self.graph.nodes:
            if self._room[node.position] < longest_work:
                ready, latest = self._ready_and_latest(node)
                holders = self.graph.could_hold(node)
                for holder in holders:
                    add(steps_through[holder.position], passed, latest - min(holder.end, ready))
                if not holders:
                    add(0, passed, self._room[node.position])
            passed += node in on_path
            steps_through.append(passed)
            if self._goal_room[node.position] < longest_work:
                add(passed, len(steps), self._goal_room[node.position])
        return jumps

    def _ready_and_latest(self, node: Node) -> tuple[float, float]:
        """When the node's wait began, and the latest that it could have begun."""
        ready = min(max(map(END, self.graph.could_hold(node)), default=0), node.start)
        return ready, ready + self._room[node.position]
