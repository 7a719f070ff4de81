"""The definitions of the path, gain and slack, word for word and with no regard for cost."""

from datetime import datetime
from functools import cache
from typing import NamedTuple

from tests.builders import START


class Try(NamedTuple):
    task: str
    number: int
    start: float
    end: float
    succeeded: bool


class Model:
    def __init__(self, document):
        self.parents = {task["name"]: task["after"] for task in document["tasks"]}
        self.tries = {
            task["name"]: [
                Try(
                    task["name"],
                    n,
                    seconds(it["started_at"]),
                    seconds(it["finished_at"]),
                    it["outcome"] == "finished",
                )
                for n, it in enumerate(task["attempts"])
            ]
            for task in document["tasks"]
        }
        self.all = [it for tries in self.tries.values() for it in tries]

    def parents_that_ran(self, name):
        for parent in self.parents[name]:
            yield from [parent] if self.tries[parent] else self.parents_that_ran(parent)

    def could_hold(self, attempt):
        found = self.tries[attempt.task][: attempt.number][-1:]
        for parent in self.parents_that_ran(attempt.task):
            for it in self.tries[parent]:
                tried_again = not it.succeeded and it is not self.tries[parent][-1]
                if not tried_again and it.end <= attempt.start + (1 if it.succeeded else 0):
                    found.append(it)
        return found

    def last(self, attempts):
        return min(attempts, key=lambda it: (-it.end, it.task, -it.number), default=None)

    def chain(self, target):
        tied = [
            tries[-1] for tries in self.tries.values() if tries and tries[-1].end == self.last(self.all).end
        ]
        holders = [self.last(self.could_hold(it)) for it in tied]
        chain = [self.tries[target][-1] if target else self.last(set(tied) - set(holders))]
        while holder := self.last(self.could_hold(chain[0])):
            chain.insert(0, holder)
        return chain

    def shares(self, target):
        """Each task's name, wait, retry and work, and the attempt that counted."""
        chain = self.chain(target)
        marks = [0, *(time for it in chain for time in (it.start, it.end))]
        marks = [min(marks[at:]) for at in range(len(marks))]  # an overlap is cut from what came before
        steps = {}
        for at, it in enumerate(chain):
            held, start, end = marks[2 * at : 2 * at + 3]
            wait, retry = start - held, 0
            if it.task in steps:
                _, wait, retry, work, _ = steps[it.task]
                retry += work + start - held
            steps[it.task] = (it.task, wait, retry, end - start, it)
        return list(steps.values())

    def goal(self, target, changed=None, by=0):
        """Replays the run with one attempt made longer."""

        @cache
        def end(attempt):
            holders = self.could_hold(attempt)
            overlaps = [max(it.end - attempt.start, 0) for it in holders]
            observed = max((it.end - cut for it, cut in zip(holders, overlaps, strict=True)), default=0)
            ready = max((end(it) - cut for it, cut in zip(holders, overlaps, strict=True)), default=0)
            return ready + attempt.end - observed + (by if attempt == changed else 0)

        return end(self.tries[target][-1]) if target else max(map(end, self.all))

    def slack(self, target):
        long = 10_000
        moved = {it: self.goal(target, it, long) - self.goal(target) for it in self.all}
        return {
            name: long - most
            for name, tries in self.tries.items()
            if (most := max(map(moved.get, tries), default=0))
        }


def seconds(time):
    return (datetime.fromisoformat(time) - START).total_seconds()
