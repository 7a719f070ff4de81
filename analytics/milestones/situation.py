"""All that the cards of one run are made from. Nothing here imports Django."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from analytics.forecast.past import Past
from monitor.analysis.blockers import Obstruction
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import Records
from monitor.analysis.traits import Order
from monitor.documents.schema import MilestoneDocument
from monitor.documents.states import COMPLETED

DEFAULT_MILESTONE = "Run complete"


@dataclass(frozen=True)
class Situation:
    scheduling: Scheduling
    today: Records  # the run's own timings, aligned with `past`
    past: Past
    now: datetime
    planned_at: datetime
    zone: ZoneInfo
    declared: list[MilestoneDocument]  # one with no tasks is of the whole run
    task_ids: dict[str, int]
    dispatched: bool = False
    order: Order = "as_started"
    stale: bool = False
    obstructions: Sequence[Obstruction] = ()
    silent_for: float = 0  # seconds since its source was last heard from

    @property
    def run(self) -> Snapshot:
        return self.scheduling.run

    @property
    def started(self) -> bool:
        return "started_at" in self.run.details

    @property
    def milestones(self) -> list[MilestoneDocument]:
        """With only the tasks that this run has."""
        names = self.run.tasks
        own: list[MilestoneDocument] = [
            {**it, "tasks": [name for name in it["tasks"] or names if name in names]} for it in self.declared
        ]
        default: MilestoneDocument = {"name": DEFAULT_MILESTONE, "tasks": list(names)}
        return [it for it in own if it["tasks"]] or [default][: bool(names)]

    @property
    def inapplicable(self) -> list[str]:
        return [
            it["name"]
            for it in self.declared
            if it["tasks"] and self.run.tasks.keys().isdisjoint(it["tasks"])
        ]

    @cached_property
    def parents(self) -> Mapping[str, Sequence[str]]:
        return self.past.parents(self.run)

    @cached_property
    def done(self) -> set[str]:
        """A task that was skipped because of a failure has delivered nothing."""
        done, failed = set[str](), set[str]()
        for name, task in self.run.tasks.items():
            if task.state in ("error", "cancelled") or (
                task.state == "skipped" and not failed.isdisjoint(task.parents)
            ):
                failed.add(name)
            elif task.state in COMPLETED:
                done.add(name)
        return done

    def scope(self, targets: list[str], only_open: bool = False) -> list[str]:
        """The targets and their ancestors, parents first; or those that the targets still wait for."""
        found, pending = set(), list(targets)
        while pending:
            if (name := pending.pop()) not in found and not (only_open and name in self.done):
                found.add(name)
                if not (only_open and self.run.tasks[name].state == "running"):
                    pending += self.parents[name]
        return [name for name in self.run.tasks if name in found]

    def finish(self, targets: list[str]) -> float | None:
        """When the last of these completed tasks ended. One without times ended with its ancestors."""
        nodes = self.scheduling.graph.of_task
        names = targets if all(name in nodes for name in targets) else self.scope(targets)
        return max((nodes[name][-1].end for name in names if name in nodes), default=None)
