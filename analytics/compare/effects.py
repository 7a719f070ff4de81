"""The runs before and after a change of settings, and whether it saved what what-if would have said."""

from dataclasses import dataclass
from itertools import groupby
from math import hypot, sqrt
from statistics import fmean, median, stdev
from typing import Literal, NamedTuple

import numpy as np

from analytics.compare.differences import Difference, settings_changed
from analytics.whatif.changes import Change, changed
from analytics.whatif.loading import load_history, load_replay
from analytics.whatif.parsing import Goal
from analytics.whatif.replay import play
from monitor.analysis.summary import PastRun, aligned
from monitor.lib.postgres import as_tuple, fetch
from monitor.lib.refusals import Refusal
from monitor.lib.wording import Sentence, count, duration
from monitor.models import Run
from monitor.sources.traits import TRAITS, traits_of
from monitor.store.history import runs_around, timings_of
from monitor.store.read import StoredRun, load_runs

Verdict = Literal["came_true", "better", "worse", "unclear", "not_predicted"]

EACH_SIDE, LOOK_BACK, MOST_TURNS, REPLAYS = 10, 30, 3, 3
CLOSE_ENOUGH, NEGLIGIBLE = 0.25, 0.02  # of the predicted saving, and of the run
# What tells runs with other settings apart, short of loading them. Mapped tasks vary from run to run.
SETTINGS = """
SELECT id, concat(details - '{url, caveat, limit_changes, milestones, tags, owners, schedule}'::text[]
    - '{triggered_by, inside}'::text[], CASE
    WHEN source_system = ANY (%s) THEN version
    ELSE (
        SELECT concat(sum(total_parents), md5(string_agg(
            concat_ws(' ', named_task_id, weight, priority, details -> 'exclusive'), ','
            ORDER BY named_task_id
        ) FILTER (WHERE weight <> 1 OR priority <> 0 OR details -> 'exclusive' IS NOT NULL)))
        FROM monitor_task WHERE run_id = r.id
    )
END) FROM monitor_run r WHERE id = ANY (%s)
"""


class Timed(NamedTuple):
    run: PastRun
    seconds: float


@dataclass(frozen=True, slots=True)
class Effect:
    differences: list[Difference]
    before: list[Timed]
    after: list[Timed]
    predicted: float | None

    @property
    def described(self) -> Sentence:
        more = len(self.differences) - 1
        return [*self.differences[0].text, *[f", with {count(more, 'other change')}"] * bool(more)]

    @property
    def sides(self) -> list[tuple[str, list[Timed], float]]:
        """Each with its median."""
        both = ("Before", self.before), ("After", self.after)
        return [(title, runs, median(it.seconds for it in runs)) for title, runs in both]

    @property
    def measured(self) -> float:
        return self.sides[0][2] - self.sides[1][2]

    @property
    def verdict(self) -> Verdict:
        if self.predicted is None:
            return "not_predicted"
        sides = [[it.seconds for it in side] for side in (self.before, self.after)]
        noise = hypot(*(stdev(side) / sqrt(len(side)) if len(side) > 2 else 0 for side in sides))
        margin = max(CLOSE_ENOUGH * abs(self.predicted), NEGLIGIBLE * median(sides[0]))
        off = self.measured - self.predicted
        if abs(off) > max(margin, 2 * noise):
            return "better" if off > 0 else "worse"
        stands_out = abs(self.measured) > 2 * noise and self.measured * self.predicted > 0
        return "came_true" if abs(off) <= margin or stands_out else "unclear"

    @property
    def text(self) -> str:
        measured = f"Since then it takes {_more_or_less(self.measured)}"
        if self.predicted is None:
            return f"{measured}. What-if cannot predict such a change."
        verdicts = {
            "came_true": "so that came true",
            "better": "so it did better",
            "worse": "so it fell short",
            "unclear": "but the runs vary too much to tell yet",
        }
        return f"{measured}. What-if predicted {_more_or_less(self.predicted)}, {verdicts[self.verdict]}."


def effect_of_the_last_change(this: StoredRun, other: Run | None, goal: Goal) -> Effect | None:
    """The change from `other` if that had other settings, or else the latest before this run."""
    periods, traits = _periods(this.row), traits_of(this.row)
    own = next((at for at, runs in enumerate(periods) if this.row.id in (it.id for it in runs)), None)
    if own is None:
        return None
    earlier, after = periods[:own][::-1], periods[own]
    if chosen := [runs for runs in earlier if other and other.id in (it.id for it in runs)]:
        earlier = chosen
    for at, before in enumerate(earlier[:MOST_TURNS]):
        stored = load_runs([it.id for it in before[-REPLAYS:]])
        if stored and (differences := settings_changed(stored[-1].snapshot(), this.snapshot(), traits)):
            # The periods in between differed only in their graphs.
            after = [it for runs in reversed(earlier[:at]) for it in runs] + after
            sides = _timed(before[-EACH_SIDE:], this, goal), _timed(after[:EACH_SIDE], this, goal)
            changes = [it.change for it in differences if it.change]
            predicted = _predicted(stored, changes, goal) if len(changes) == len(differences) else None
            return Effect(differences, *sides, predicted) if all(sides) else None
    return None


def _periods(row: Run) -> list[list[PastRun]]:
    """The finished runs around this one, in stretches that had the same settings."""
    runs = Run.objects.filter(scenario_id=row.scenario_id, state="finished")
    around = runs_around(runs, row, LOOK_BACK + EACH_SIDE, EACH_SIDE)
    by_version = [system for system, it in TRAITS.items() if it.version_covers_settings]
    settings = dict(fetch(as_tuple, SETTINGS, by_version, [it.id for it in around]))
    return [list(its) for _, its in groupby(around, lambda it: settings.get(it.id))]


def _timed(runs: list[PastRun], this: StoredRun, goal: Goal) -> list[Timed]:
    if not goal.tasks:
        return [Timed(run, run.duration) for run in runs]
    table = aligned(timings_of([it.id for it in runs]), np.array([this.named_ids[it] for it in goal.tasks]))
    ends = np.fmax.reduce(table["end"], axis=1).tolist()
    return [Timed(run, end) for run, end in zip(runs, ends, strict=True) if not np.isnan(end)]


def _predicted(before: list[StoredRun], changes: list[Change], goal: Goal) -> float | None:
    """From what was known then."""
    history = load_history(before[-1], hindsight=False)
    try:
        models = [load_replay(stored, history).model for stored in before]
    except Refusal:
        return None
    return fmean(play(it).finish(goal.tasks) - play(changed(it, changes)).finish(goal.tasks) for it in models)


def _more_or_less(saved: float) -> str:
    return f"{duration(abs(saved))} {'less' if saved >= 0 else 'more'}"
