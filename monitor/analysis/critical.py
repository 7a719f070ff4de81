"""A critical path with all that is shown beside it: the reason for each wait, gain and slack."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from monitor.analysis.path import PathEnd, Step, largest_steps, path_end, walk_back
from monitor.analysis.reasons import Reason, WaitSplitter
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.slack import Replay
from monitor.analysis.snapshot import Snapshot
from monitor.documents.states import COMPLETED
from monitor.lib.wording import Sentence, TaskName, listing

LIMIT_BOUND_SHARE = 0.2


@dataclass(frozen=True, slots=True)
class Link:
    step: Step
    reasons: list[Reason]
    gain: float


@dataclass(frozen=True)
class CriticalPath:
    links: list[Link]
    slack: dict[str, float]
    note: Sentence
    predicted_after: float = inf

    def is_predicted(self, link: Link) -> bool:
        return link.step.task.state not in COMPLETED and link.step.end >= self.predicted_after

    @property
    def target(self) -> TaskName:
        return self.links[-1].step.task.title

    @property
    def length(self) -> float:
        return self.links[-1].step.end

    @property
    def wait(self) -> float:
        return sum(link.step.wait for link in self.links)

    @property
    def retry(self) -> float:
        return sum(link.step.retry for link in self.links)

    @property
    def work(self) -> float:
        return sum(link.step.work for link in self.links)

    @property
    def limit_bound(self) -> bool:
        """Gain and slack ignore limits, so on such a path they are no guide to tuning."""
        waited = sum(r.seconds for link in self.links for r in link.reasons if r.kind == "limit")
        return waited > LIMIT_BOUND_SHARE * self.length

    def largest_links(self, most: int) -> list[tuple[int, Link]]:
        """In running order, each with the number of smaller ones that are left out before it."""
        kept = largest_steps([link.step for link in self.links], most)
        return [(at - before - 1, self.links[at]) for before, at in pairwise([-1, *kept])]

    def reasons(self) -> list[Reason]:
        """Each reason summed over the path, the largest first."""
        sums: dict[tuple[str, str], Reason] = {}
        for link in self.links:
            for reason in link.reasons:
                whole = sums.setdefault(
                    (reason.kind, reason.subject), Reason(reason.kind, 0, False, reason.subject)
                )
                whole.seconds += reason.seconds
                whole.inferred |= reason.inferred
                whole.holders.update(reason.holders)
                whole.unlisted = max(whole.unlisted, reason.unlisted)
        return sorted(sums.values(), key=lambda reason: -reason.seconds)


def critical_path(scheduling: Scheduling, target: str | None = None) -> CriticalPath | PathEnd:
    """The path to `target`, by default the task that finished last; or the reason why there is none."""
    graph = scheduling.graph
    end = path_end(graph, target)
    if end.node is None:
        return end
    steps = walk_back(graph, end.node)
    replay = Replay(graph, end.node, of_whole_run=target is None)
    splitter = WaitSplitter(scheduling)
    links = [
        Link(step, splitter.split(step.task, step.first.attempt, step.ready, step.start), gain)
        for step, gain in zip(steps, replay.gains(steps), strict=True)
    ]
    return CriticalPath(links, replay.slack(), end.note)


REASON_TEXT = {
    "startup": "start-up, before any task ran",
    "handover": "the usual hand-over delay",
    "queue": "the source's queue",
    "limit": "a limit",
    "exclusive": "an exclusive task",
    "earlier_date": "an earlier date",
    "hold": "a hold",
    "sensor": "the sensor",
    "unexplained": "unexplained",
}


def describe(run: Snapshot, reason: Reason) -> Sentence:
    """For example "the limit of 4, filled by a, b and 3 more"."""
    sentence: Sentence = [reason.subject or REASON_TEXT[reason.kind]]
    if reason.holders:
        sentence += [
            ", filled by " if reason.kind == "limit" else ", ",
            *longest(run, reason.holders, reason.unlisted),
        ]
    return sentence


def longest(run: Snapshot, holders: Counter[str], unlisted: int = 0) -> Sentence:
    names = sorted(holders, key=lambda name: (-holders[name], name))[:3]
    # A recorded holder may belong to another run.
    return listing(
        [run.tasks[name].title if name in run.tasks else name for name in names],
        total=len(holders) + unlisted,
    )
