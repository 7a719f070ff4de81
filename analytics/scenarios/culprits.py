"""Why a run of the grid was late, as Compare tells it."""

from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from analytics.compare.comparing import Comparison, compare, compare_durations
from analytics.compare.verdict import spread_of
from analytics.history.reference import ENOUGH_RUNS
from analytics.runs.reference import day_of, load_reference, nearest_reference, stored_day_of
from analytics.scenarios.columns import ALWAYS_SLOW, KEPT_SECONDS, NEVER_SLOW
from analytics.whatif.parsing import goal_of
from monitor.lib import cache
from monitor.lib.refusals import Refusal
from monitor.lib.wording import Sentence, TaskName, duration
from monitor.models import Run
from monitor.store.link_map import link_map, name_of
from monitor.store.read import cached_run
from monitor.store.versions import CACHED_SECONDS

NOTABLE = 0.03  # of the usual time to a milestone
ENOUGH_FOR_A_SPREAD = 10  # runs; fewer can be alike by chance
WAITS = "limit", "exclusive", "earlier_date", "unexplained"


@dataclass(frozen=True, slots=True)
class Blame:
    sentence: Sentence  # empty where it was no later than its reference
    named_id: int | None = None  # of the task behind its main cause, if that is one of its own
    waiter_id: int | None = None  # of the task that waited, where none is behind that
    query: str = ""  # for a missed milestone, of the Compare page that says the same


def known_blame(run: Run, milestone: str | None, history: str) -> Blame | None:
    found: Blame | None = cache.get(("blame", run.id, run.revision, milestone, history))
    return found


def blame_for(run: Run, milestone: str | None, history: str) -> Blame:
    """`history` changes when its scenario's ended runs do, but does not cover those upstream."""
    seconds = CACHED_SECONDS if link_map().is_fed(name_of(run.scenario)) else KEPT_SECONDS
    return cache.cached(
        ("blame", run.id, run.revision, milestone, history), lambda: _blame(run, milestone), seconds
    )


def _blame(run: Run, milestone: str | None) -> Blame:
    """A missed milestone counts from the planned start, and a slow run from its real one."""
    stored = cached_run(run)
    try:
        if milestone:
            it = compare(run, None, goal_of(run, stored.snapshot(), milestone=milestone))
        else:
            it = compare_durations(run, nearest_reference(run, stored_day_of(run)))
    except Refusal:
        return Blame([])
    if it.reference_runs < ENOUGH_RUNS:
        return Blame([])
    if milestone and it.difference <= _noise(it):
        usually = f"{milestone} is usually reached {duration(it.other_seconds)} after the planned start"
        later = f"It was {duration(it.difference)} later than usual, which is within its normal variation"
        how = later if it.difference > NOTABLE * it.other_seconds else "It was no later than usual"
        return Blame([f"{how}. {usually}."], query=it.goal.query)
    if it.difference <= 0:
        return Blame([])
    main = next(cause for cause in it.causes if cause.seconds > 0)
    sentence = [
        replace(part, run_id=run.id, id=stored.task_ids[part.name])
        if isinstance(part, TaskName) and part.run_id is None
        else part
        for part in (it.headline if milestone else [*main.text, "."])
    ]
    waiter = main.tasks[0] if main.cause in WAITS and len(main.tasks) == 1 and not main.culprit else ""
    return Blame(
        sentence, stored.named_ids.get(main.culprit or ""), stored.named_ids.get(waiter), it.goal.query
    )


def _noise(it: Comparison) -> float:
    """By how much the time to its milestone varies, over the whole reference."""
    run = it.stored.snapshot()
    reference = load_reference(it.stored.row, day_of(it.stored, run))
    ends = np.nan_to_num(reference.timings["end"][:, [name in it.goal.tasks for name in run.tasks]]).max(
        axis=1
    )
    times = [
        end + reference.start_delay(past) for end, past in zip(ends.tolist(), reference.runs, strict=True)
    ]
    spread = spread_of(times, median(times))
    least = NOTABLE if len(times) >= ENOUGH_FOR_A_SPREAD else NEVER_SLOW
    return max(min(spread, ALWAYS_SLOW * it.other_seconds), least * it.other_seconds, 0)
