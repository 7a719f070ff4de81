"""All that is said of a run against another: the same for the run page, the API and the command line."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from analytics.compare.causes import Account, Cause, TaskDifference, account_of, causes, task_differences
from analytics.compare.differences import Difference, graph_changed, settings_changed
from analytics.compare.effects import Effect, effect_of_the_last_change
from analytics.links.chain import Chain
from analytics.links.finding import Finder
from analytics.runs.reference import Reference, day_of, load_reference
from analytics.whatif.answer import full_path_to, is_reached, path_to
from analytics.whatif.loading import whole_chain, whole_run
from analytics.whatif.parsing import Goal
from monitor.analysis.path import PathEnd
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import PastRun
from monitor.lib.refusals import Refusal
from monitor.lib.wording import Sentence, duration
from monitor.models import Run
from monitor.sources.traits import traits_of
from monitor.store.read import StoredRun, cached_run, load_runs

MIDDLE_RUNS, MOST_TASKS = 5, 20
SAME = 0.002  # of the run


@dataclass(frozen=True)
class Comparison:
    stored: StoredRun
    scheduling: Scheduling
    other: StoredRun  # of a reference, its middle run
    beside: Scheduling
    reference_runs: int  # 0 against one chosen run
    goal: Goal
    seconds: float  # from the planned start to the goal
    other_seconds: float
    causes: list[Cause]
    tasks: list[TaskDifference]
    settings: list[Difference]
    graph: list[Sentence]
    effect: Effect | None
    named: Snapshot  # has every task that the causes name, those of linked runs too

    @property
    def difference(self) -> float:
        return self.seconds - self.other_seconds

    @property
    def other_name(self) -> str:
        return self._name(self.other.row)

    @property
    def headline(self) -> Sentence:
        other = "its reference" if self.reference_runs else self.other_name
        what = f"{self.goal.name}: " if self.goal.kind else "By the forecast, " * self.scheduling.run.active
        if not self.goal.kind and (state := self.stored.row.state) in ("error", "cancelled"):
            ending = "failed" if state == "error" else "was cancelled"
            return [
                f"It {ending} after {duration(self.seconds)}; {other} took {duration(self.other_seconds)}."
            ]
        if abs(self.difference) <= SAME * abs(self.other_seconds):
            return [f"{what}{'as' if what else 'As'} long as {other}."]
        main = next(it for it in self.causes if it.seconds * self.difference > 0)
        size = (
            f"{duration(abs(self.difference))} {'later' if self.difference > 0 else 'earlier'} than {other}"
        )
        return [f"{what}{size}: ", *main.text, "."]

    @property
    def notes(self) -> list[str]:
        notes = []
        if len(self.settings) > 1:
            notes.append(
                f"{len(self.settings):,} settings differ, so the effect cannot be put down to one of them."
            )
        if unfinished := [
            self._name(it.row) for it in (self.stored, self.other) if it.row.state in ("error", "cancelled")
        ]:
            notes.append(f"{' and '.join(unfinished)} did not finish, so not all of the work is in this.")
        if self.reference_runs == 1:
            notes.append(f"The reference is one run, {self.other.row.key}.")
        elif self.reference_runs:
            middle = f"the middle {MIDDLE_RUNS} of " * (self.reference_runs > MIDDLE_RUNS)
            notes.append(f"The reference is the mean of {middle}{self.reference_runs} earlier runs.")
        return notes

    def _name(self, row: Run) -> str:
        return row.key if self.stored.row.scenario_id == self.other.row.scenario_id else str(row)


def compare(row: Run, other: Run | None, goal: Goal) -> Comparison:
    """With no other run, against the reference."""
    if other and other.id == row.id:
        raise Refusal("choose another run to compare it with")
    stored = cached_run(row)
    reference = load_reference(row, day_of(stored, stored.snapshot()))
    others = [cached_run(other)] if other else _middle(reference, reference.start_delay)
    return _compared(stored, others, reference, goal, other)


def compare_durations(row: Run, reference: Reference) -> Comparison:
    """Each run counts from its own start, whenever that was and whatever it was linked to."""
    others = _middle(reference, lambda _: 0)
    return _compared(cached_run(row), others, reference, Goal(), None, from_its_start=True)


def _compared(
    stored: StoredRun,
    others: list[StoredRun],
    reference: Reference,
    goal: Goal,
    other: Run | None,
    from_its_start: bool = False,
) -> Comparison:
    this, *theirs = (Scheduling(whole_run(it)[0]) for it in (stored, *others))
    if not all(it.graph.nodes for it in (this, *theirs)):
        raise Refusal("a run in which no task has a known time cannot be compared")
    if goal.kind == "task" and not all(goal.name in it.run.tasks for it in theirs):
        raise Refusal(f"the other run has no task {goal.name}")
    for run, scheduling in zip((stored, *others), (this, *theirs), strict=True):
        if not is_reached(scheduling, goal):
            raise Refusal(f"the run {run.row.key} did not get to {goal.name}, so there is no time to compare")
    finder = Finder()
    rows = [it.row for it in (stored, *others)]
    chains = [None if from_its_start else whole_chain(it, finder) for it in (stored, *others)]
    is_planned = not from_its_start and all(map(reference.planned_start, rows))
    delays = [reference.start_delay(it) if is_planned else 0 for it in rows]
    own, *accounts = _accounts([this, *theirs], chains, delays, goal)
    named = chains[0].as_one if chains[0] else this.run
    return Comparison(
        *(stored, this, others[0], theirs[0], 0 if other else len(reference.runs), goal),
        seconds=own.total,
        other_seconds=fmean(it.total for it in accounts),
        causes=causes(own, accounts, named),
        tasks=task_differences(own, accounts)[:MOST_TASKS],
        settings=settings_changed(theirs[0].run, this.run, traits_of(stored.row)),
        graph=graph_changed(theirs[0].run, this.run),
        effect=effect_of_the_last_change(stored, other, goal),
        named=named,
    )


def _middle(reference: Reference, delay_of: Callable[[PastRun], float]) -> list[StoredRun]:
    """The most usual first. A mean adds up, and that of the middle runs is near the median."""
    if not reference.runs:
        raise Refusal("there is no earlier finished run like this one; choose a run to compare it with")
    by_length = sorted(reference.runs, key=lambda it: it.duration + delay_of(it))
    places = sorted(range(len(by_length)), key=lambda at: abs(at - (len(by_length) - 1) / 2))[:MIDDLE_RUNS]
    loaded = {it.row.id: it for it in load_runs([by_length[at].id for at in places])}
    return [loaded[by_length[at].id] for at in places if by_length[at].id in loaded]


def _accounts(
    runs: list[Scheduling], chains: list[Chain | None], delays: list[float], goal: Goal
) -> list[Account]:
    """All in the same terms: if one lacks a path, none uses its own."""
    paths = [path_to(it, goal) for it in runs]
    lacking = next((path for path in paths if isinstance(path, PathEnd)), None)
    paths = [(chain and full_path_to(chain, goal)) or path for chain, path in zip(chains, paths, strict=True)]
    return [
        account_of(run, lacking or path, delay, whole=not goal.tasks)
        for run, path, delay in zip(runs, paths, delays, strict=True)
    ]
