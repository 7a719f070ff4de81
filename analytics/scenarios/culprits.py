"""Why a run of the grid was late, as Compare tells it."""

from dataclasses import dataclass, replace

from analytics.compare.comparing import SAME, compare, compare_durations
from analytics.runs.reference import load_reference, stored_day_of
from analytics.scenarios.columns import KEPT_SECONDS
from analytics.whatif.parsing import goal_of
from monitor.lib import cache
from monitor.lib.refusals import Refusal
from monitor.lib.wording import Sentence, TaskName
from monitor.models import Run
from monitor.store.link_map import link_map, name_of
from monitor.store.read import cached_run
from monitor.store.versions import CACHED_SECONDS


@dataclass(frozen=True, slots=True)
class Blame:
    sentence: Sentence  # empty where it was no later than its reference
    named_id: int | None = None  # of the task behind its main cause, if that is one of its own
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
            it = compare_durations(run, load_reference(run, stored_day_of(run)))
    except Refusal:
        return Blame([])
    if it.difference <= SAME * abs(it.other_seconds):
        return Blame([])
    main = next(cause for cause in it.causes if cause.seconds > 0)
    sentence = [
        replace(part, run_id=run.id, id=stored.task_ids[part.name])
        if isinstance(part, TaskName) and part.run_id is None
        else part
        for part in (it.headline if milestone else [*main.text, "."])
    ]
    return Blame(sentence, stored.named_ids.get(main.culprit or ""), it.goal.query)
