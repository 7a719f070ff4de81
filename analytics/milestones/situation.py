"""All that the cards of one run are made from. Nothing here imports Django."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from analytics.deliveries.successes import Successes
from analytics.forecast.past import Past
from analytics.links.chain import Chain
from analytics.links.needs import Blocker
from analytics.milestones.card import DEFAULT_MILESTONE
from monitor.analysis.blockers import Obstruction, blocked_tasks, is_stuck, minds_failures, undelivered
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import Records
from monitor.analysis.traits import Order
from monitor.documents.schema import MilestoneDocument
from monitor.documents.states import COMPLETED


@dataclass(frozen=True)
class Situation:
    scheduling: Scheduling
    today: Records  # the run's own timings, aligned with `past`
    past: Past
    now: datetime
    planned_at: datetime
    declared: list[MilestoneDocument]  # one with no tasks is of the whole run
    deliveries: Mapping[str, tuple[int, datetime]]  # by milestone, the id and the deadline
    task_ids: Mapping[str, int]
    dispatched: bool = False
    order: Order = "as_started"
    stale: bool = False
    obstructions: Sequence[Obstruction] = ()
    silent_for: float = 0  # seconds since its source was last heard from
    chain: Chain | None = None
    blockers: Mapping[str, Blocker] = field(default_factory=dict)  # by the task that each keeps from ending

    @property
    def run(self) -> Snapshot:
        return self.scheduling.run

    @property
    def started(self) -> bool:
        return "started_at" in self.run.details

    @cached_property
    def successes(self) -> Successes:
        return Successes(self.run)

    @property
    def milestones(self) -> list[MilestoneDocument]:
        """One that has none of its tasks in this run is left out, unless it is owed all the same."""
        own = [it for it in self.declared if it["name"] not in self.inapplicable]
        default: MilestoneDocument = {"name": DEFAULT_MILESTONE, "tasks": []}
        return own or [default][: bool(self.run.tasks)]

    @cached_property
    def inapplicable(self) -> list[str]:
        return [
            it["name"] for it in self.declared if not self.targets(it) and it["name"] not in self.deliveries
        ]

    def targets(self, milestone: MilestoneDocument) -> list[str]:
        """Those that this run has. The whole run does without the failures that its source tolerates."""
        if milestone["tasks"]:
            return self.successes.tasks_of(milestone["tasks"])
        return [name for name in self.run.tasks if name not in self.successes.spared]

    @cached_property
    def parents(self) -> Mapping[str, Sequence[str]]:
        return self.past.parents(self.run)

    @cached_property
    def done(self) -> set[str]:
        """A task that was skipped because of a failure has delivered nothing."""
        return {name for name, task in self.run.tasks.items() if task.state in COMPLETED} - undelivered(
            self.run
        )

    @cached_property
    def lost(self) -> set[str]:
        return blocked_tasks(self.run) | {
            name for name, it in self.run.tasks.items() if is_stuck(self.run, it)
        }

    @cached_property
    def longest_chains(self) -> dict[str, float]:
        """When each task ends if all take their typical time, and wait only for their parents."""
        now, ends = self.run.duration, dict[str, float]()
        for (name, task), typical in zip(self.run.tasks.items(), self.past.typical.tolist(), strict=True):
            last = task.attempts[-1] if task.attempts else None
            if task.state in COMPLETED:
                ends[name] = now
            elif last and last.running and last.start is not None:
                ends[name] = max(last.start + typical, now)
            else:
                ends[name] = max((ends[parent] for parent in task.parents), default=now) + typical
        return ends

    def scope(self, targets: list[str], only_open: bool = False) -> list[str]:
        """The targets and their ancestors, parents first; or those that the targets still wait for."""
        found, pending = set(), list(targets)
        while pending:
            if (name := pending.pop()) not in found and not (only_open and name in self.done):
                found.add(name)
                if not only_open:
                    pending += self.parents[name]
                elif (task := self.run.tasks[name]).state != "running":
                    pending += (
                        it for it in self.parents[name] if minds_failures(task) or it not in self.lost
                    )
        return [name for name in self.run.tasks if name in found]
