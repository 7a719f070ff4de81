"""The critical path: what decided when a task finished."""

from dataclasses import dataclass
from heapq import nlargest
from typing import Literal

from monitor.analysis.blockers import blockage_of
from monitor.analysis.precedence import Node, Precedence
from monitor.analysis.snapshot import Snapshot, Task
from monitor.documents.states import SUCCESSES
from monitor.lib.wording import Sentence


@dataclass(slots=True)
class Step:
    """One task's stretch of the path, from when it could have started until it let the next one go."""

    task: Task
    first: Node
    counted: Node
    ready: float
    start: float
    work_start: float
    end: float

    @property
    def wait(self) -> float:
        return self.start - self.ready

    @property
    def retry(self) -> float:
        return self.work_start - self.start

    @property
    def retry_cause(self) -> Literal["retry", "resolving", "rerun"]:
        """Why it took more than the attempt that counts."""
        if self.counted.attempt is None and self.task.state == "resolved":
            return "resolving"
        earlier = self.task.attempts[:-1]
        return "rerun" if earlier and all(it.outcome in SUCCESSES for it in earlier) else "retry"

    @property
    def work(self) -> float:
        return self.end - self.work_start


@dataclass(frozen=True, slots=True)
class PathEnd:
    """Where a task's path ends; with no node there is no path. The note says why, if it needs saying."""

    node: Node | None
    note: Sentence


def path_end(graph: Precedence, target: str | None = None) -> PathEnd:
    run = graph.run
    if not run.dependencies_known:
        return PathEnd(None, ["The source does not say which task waits for which."])
    if target is None:
        node = graph.last_finish()
        if node is None:
            return PathEnd(None, ["No task has started." if run.active else "No task has a known time."])
    elif target in graph.of_task:
        node = graph.of_task[target][-1]
    else:
        return _end_for_task_without_times(graph, run, run.tasks[target])
    if node.attempt and node.attempt.running:
        return PathEnd(node, [node.task.title, " is still running, so this is its path so far."])
    return PathEnd(node, [])


def _end_for_task_without_times(graph: Precedence, run: Snapshot, task: Task) -> PathEnd:
    if task.state == "skipped":
        return PathEnd(None, [task.title, " was skipped, so nothing decided when it finished."])
    if task.attempts or task.state not in ("waiting", "held", "cancelled"):
        return PathEnd(None, ["The source gives no times for ", task.title, "."])
    failed = [blocker for blocker in blockage_of(run, task).blockers if blocker.name in graph.of_task]
    if failed:
        node = graph.of_task[failed[0].name][-1]
        return PathEnd(
            node, [task.title, " has not started. Its path ends at ", node.task.title, ", which blocks it."]
        )
    return PathEnd(None, [task.title, " has not started." if run.active else " never started."])


def walk_back(graph: Precedence, last: Node) -> list[Step]:
    """The steps, in running order. Their shares add up to the time from the run's start to `last`'s end."""
    steps: list[Step] = []
    counted: Node | None = last
    until = last.end
    while counted:
        first, holder = counted, graph.holder(counted)
        while holder and holder.task is counted.task:
            first, holder = holder, graph.holder(holder)
        # `until` cuts what clock skew makes overlap with the next step.
        start = min(first.start, until)
        ready = min(holder.end, start) if holder else 0
        if first.attempt is None:
            start = ready  # the time until someone resolved it counts as retry
        steps.append(Step(counted.task, first, counted, ready, start, min(counted.start, until), until))
        counted, until = holder and holder.real, ready
    steps.reverse()
    return steps


def largest_steps(steps: list[Step], most: int) -> list[int]:
    """Their places, in running order. The last is always among them."""
    sizes = [it.end - it.ready for it in steps]
    return sorted({*nlargest(most - 1, range(len(sizes)), key=sizes.__getitem__), len(sizes) - 1})
