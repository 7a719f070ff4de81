"""What-if's answer: the same for the run page, the API and the command line."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from analytics.deliveries.record import deadlines_of
from analytics.links.chain import ROOT, Chain, Member
from analytics.links.full_path import FullPath, full_path
from analytics.whatif.changes import INSTALLATION, Change, changed
from analytics.whatif.loading import Replay, cached_replay
from analytics.whatif.outcome import installation_in, near_the_path, running_in, snapshot_of_played
from analytics.whatif.parsing import Goal, Refused, changes_of, milestone_goals
from analytics.whatif.replay import Played, as_it_was, play
from monitor.analysis.critical import CriticalPath, critical_path
from monitor.analysis.path import PathEnd, Step, path_end, walk_back
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.spans import Curve
from monitor.documents.states import COMPLETED, SUCCESSES
from monitor.lib.refusals import Refusal
from monitor.lib.wording import Sentence, TaskName, count, duration, plain
from monitor.models import Run
from monitor.store.read import StoredRun

NOTHING = 0.002  # of the run: a smaller change is none
DOUBTFUL = 0.05


@dataclass(frozen=True, slots=True)
class MilestoneTimes:
    name: str
    deadline: datetime | None
    actual: datetime
    replayed: datetime
    predicted: datetime
    saves: float

    @property
    def later(self) -> float:
        return -self.saves


class WhatIf:
    def __init__(self, replay: Replay, changes: list[Change], goal: Goal) -> None:
        self.replay, self.changes, self.goal, self.run = replay, changes, goal, replay.scheduling.run
        self._actual, self._replayed = as_it_was(replay.model), play(replay.model)
        self._predicted = play(changed(replay.model, changes)) if changes else self._replayed
        self.actual, self.replayed, self.predicted = (it.finish(goal.tasks) for it in self._three)
        self.saves = self.replayed - self.predicted
        self.starts_later = self._predicted.later - self._replayed.later
        self.replayed -= self._replayed.later
        self.predicted -= self._predicted.later
        self.error = self.replayed / self.actual - 1 if self.actual else 0

    @property
    def _three(self) -> tuple[Played, Played, Played]:
        return self._actual, self._replayed, self._predicted

    @cached_property
    def graph(self) -> Precedence:
        """Of the run as it would go."""
        return Precedence(snapshot_of_played(self._predicted, self.run))

    @cached_property
    def running(self) -> Curve:
        return running_in(self._predicted)

    @cached_property
    def outcome(self) -> tuple[Scheduling, StoredRun]:
        """With its waits and limits; and its stored form, in which a part leads to its whole task."""
        ids, new = dict(self.replay.stored.task_ids), self.graph.run.tasks.keys() - self.run.tasks.keys()
        stored = replace(self.replay.stored, task_ids=ids | {it: ids[it.rpartition(" (")[0]] for it in new})
        return Scheduling(self.graph, installation_in(self._predicted.model)), stored

    @property
    def steps(self) -> list[Step]:
        """Of its critical path as it would be. Unlike `paths`, they cost no reasons, gain or slack."""
        near = near_the_path(self._predicted, self.goal.tasks)
        graph = Precedence(snapshot_of_played(self._predicted, self.run, near))
        last = path_end(graph, _last_of(graph, self.goal)).node
        return walk_back(graph, last) if last else []

    @cached_property
    def paths(self) -> list[CriticalPath | PathEnd]:
        """As it was, and as it would be."""
        return [path_to(it, self.goal) for it in (self.replay.scheduling, self.outcome[0])]

    @cached_property
    def full_paths(self) -> list[FullPath]:
        """As `paths`, through the linked runs. There are none unless one of the two leaves this run."""
        if (chain := self.replay.chain) is None:
            return []
        played = {ROOT: self._predicted, **self._predicted.linked}

        def replayed(member: Member) -> Snapshot:
            run = snapshot_of_played(played[member.name], member.run)
            return replace(run, origin=run.moment(played[member.name].later))

        paths = [full_path_to(it, self.goal) for it in (chain, chain.with_runs(replayed))]
        return list(filter(None, paths)) if all(paths) and any(it and it.crosses for it in paths) else []

    @property
    def described(self) -> list[Sentence]:
        def titles(change: Change) -> dict[str, TaskName]:
            member = self.replay.chain.members[change.run] if self.replay.chain and change.run else None
            tasks = (member.run if member else self.run).tasks
            names = (it for it in (change.subject, change.other) if it in tasks)
            return {it: member.title(it) if member else tasks[it].title for it in names}

        return [change.described(titles(change)) for change in self.changes]

    @property
    def headline(self) -> Sentence:
        what = f"{self.goal.name} would be reached after" if self.goal.kind else "it would take"
        if not self.changes:
            return [f"Replayed with no change, {what} {duration(self.predicted)}."]
        clauses: list[Sentence] = (
            self.described if len(self.changes) <= 2 else [[f"these {len(self.changes)} changes"]]
        )
        effect = f"{duration(abs(self.saves))} {'less' if self.saves > 0 else 'more'}"
        effect = effect if abs(self.saves) > NOTHING * self.replayed else "no change to speak of"
        if abs(self.starts_later) > NOTHING * self.replayed:
            moved = f"{duration(abs(self.starts_later))} {'later' if self.starts_later > 0 else 'sooner'}"
            what = f"it would start {moved}, and {what}"
            effect = effect.replace("less", "sooner in all").replace("more", "later in all")
        opening = "From now on with " if self.replay.model.now else "With "
        joined = [part for at, clause in enumerate(clauses) for part in ([" and "] * bool(at) + clause)]
        return [opening, *joined, f", {what} {duration(self.predicted)}: {effect}."]

    def milestones(self) -> list[MilestoneTimes]:
        row = self.replay.stored.row
        deadlines = deadlines_of(row)
        found = []
        for goal in milestone_goals(row, self.run):
            if is_reached(self.replay.scheduling, goal):
                times = [it.finish(goal.tasks) for it in self._three]
                actual, replayed, predicted = map(self.run.moment, times)
                found.append(
                    MilestoneTimes(
                        goal.name, deadlines.get(goal.name), actual, replayed, predicted, times[1] - times[2]
                    )
                )
        return found

    def notes(self) -> list[str]:
        notes = caveats(self.replay, self.error)
        if self.changes and (peak := self.running.peak) > round(self.replay.most_seen):
            notes.append(unseen(self.replay, peak))
        if self.replay.model.slowdown:
            notes.append("Tasks slow each other down here, and the replay follows the history in that.")
        if self.replay.model.traits.order == "first_ready" and any(
            it.kind == "priority" and not it.run for it in self.changes
        ):
            notes.append(
                f"{self.replay.model.traits.name} has no priorities, so this order cannot be had there."
            )
        notes += [
            f"It had {plain(it.described({}))} already."
            for it in self.changes
            if it.is_of_a_limit
            and not it.run
            and self.replay.model.capacity.get(it.gate) == it.value
            and all(gate != it.gate for _, gate, _ in self.replay.model.relief)
        ]
        return [*notes, *self._too_heavy()[:1]]

    def _too_heavy(self) -> list[str]:
        reweighed = any(it.kind in ("weight", "load") for it in self.changes)
        return [
            f"{task.title} weighs more than {limit}, so here it runs alone. A scenario file refuses that."
            for limit in (self.outcome[0].limits if reweighed else ())
            for task in limit.tasks
            if limit.cost(task) > limit.value
        ]


def what_if(
    row: Run, given: Callable[[str], Iterable[str]], goal: Goal, refused: Refused | None = None
) -> WhatIf:
    replay = cached_replay(row)
    if not is_reached(replay.scheduling, goal):
        raise Refusal(f"a failure or a person kept this run from {goal.name}")
    linked = {it.name: it.run for it in replay.chain.members.values() if it.name} if replay.chain else {}
    changes = changes_of(given, replay.scheduling.run, refused, linked)
    if not row.dispatched and any(
        it.subject == INSTALLATION and not it.run for it in changes if it.is_of_a_limit
    ):
        raise Refusal("the installation's limits apply only to the scenarios that the console runs itself")
    return WhatIf(replay, changes, goal)


def path_to(scheduling: Scheduling, goal: Goal) -> CriticalPath | PathEnd:
    return critical_path(scheduling, _last_of(scheduling.graph, goal))


def full_path_to(chain: Chain, goal: Goal) -> FullPath | None:
    path = full_path(chain, _last_of(chain.root.graph, goal))
    return path if isinstance(path, FullPath) else None


def _last_of(graph: Precedence, goal: Goal) -> str | None:
    """The last of the goal's tasks. One that never ran ended with its ancestors."""
    ends = [graph.of_task[it][-1] if it in graph.of_task else graph.join_of(it) for it in sorted(goal.tasks)]
    last = max(filter(None, ends), key=lambda node: node.end, default=None)
    return last.real.task.name if last else None


def is_reached(scheduling: Scheduling, goal: Goal) -> bool:
    """Whether it is in the replay at all: a failure or a hold may lie in its way."""
    tasks, timed = scheduling.run.tasks, scheduling.graph.of_task
    return all(
        tasks[it].state in COMPLETED
        or (it in timed and (last := timed[it][-1].attempt) and last.outcome in SUCCESSES)
        for it in goal.tasks
        if it in tasks
    )


def caveats(replay: Replay, error: float) -> list[str]:
    run, notes = replay.scheduling.run, []
    if replay.model.now:
        notes.append(
            "This run is running: what has begun stays as it is, and the rest takes its typical time."
        )
    if missing := sum(
        it.state in ("waiting", "held", "cancelled") and not it.attempts for it in run.tasks.values()
    ):
        notes.append(f"It leaves out {count(missing, 'task')} that a failure or a person kept from running.")
    if replay.model.now and replay.model.company and error > DOUBTFUL:
        notes.append("The replay takes longer than the forecast, which leaves out the waits for other runs.")
    elif abs(error) > DOUBTFUL:
        why = (
            "a limit was changed while it ran"
            if run.details.get("limit_changes")
            else "its scheduler has rules that the run does not state"
        )
        notes.append(f"The replay is {abs(error):.0%} off, so take the saving as rough: {why}.")
    if replay.chain and (sensors := _timed_out_sensors(replay.chain)):
        notes.append(f"The replay keeps the try in which {sensors[0]} gave up, so the saving may be larger.")
    if any(it.outcome in SUCCESSES for task in run.tasks.values() for it in task.attempts[:-1]):
        notes.append(
            "A task that was run again after a success runs twice in the replay too."
            " If a failure led to that, preventing it saves more than is shown."
        )
    if others := len(replay.model.company):
        notes.append(f"It is replayed together with {count(others, 'other run')} that ran at the same time.")
    if run.details["state"] == "cancelled":
        notes.append(
            "This run was cancelled. A saving is of the tasks that had ended by then, and of no more."
        )
    if left_out := replay.model.left_out:
        notes.append(f"It leaves out {count(left_out, 'further run')}, so the saving may be far off.")
    elif replay.model.outside:
        notes.append(
            "It also waited for runs that cannot be replayed. They are taken to use a shared limit as"
            " they did, and to take none of what it gains, so the saving may be smaller."
        )
    return notes


def _timed_out_sensors(chain: Chain) -> list[str]:
    waiting = ((chain.members[it.below], it.task) for it in chain.ties if it.kind == "wait" and it.task)
    return [
        str(member.title(name))
        for member, name in waiting
        if (task := member.run.tasks[name]).details.get("sensor")
        and any(it.failed for it in task.attempts[:-1])
    ]


def unseen(replay: Replay, peak: float) -> str:
    how = (
        "slow each other down as they have so far" if replay.model.slowdown else "do not slow each other down"
    )
    seen = replay.most_seen
    return f"The history has seen only {seen:.0f} at once, so at {peak:.0f} this assumes that tasks {how}."
