from datetime import datetime, timedelta

from django.db.models import F, QuerySet

from monitor.analysis.summary import PastRun
from monitor.models import Run, Scenario
from monitor.store.history import past_runs

DEFAULT_DAYS, MOST_DAYS = 60, 3660
MOST_RUNS, SAMPLED_RUNS = 20_000, 5000
PRIME, SCATTER = 1_000_003, 618_035  # ids times the second, modulo the first, follow no rhythm of the runs


def runs_of(
    scenario: Scenario, days: int, iteration: str = "", holding: datetime | None = None
) -> tuple[list[PastRun], int]:
    """The latest, and a sample of any before those; and how many there are in all.

    The days are counted back from its latest run, or from `holding` if they would not reach that.
    """
    runs: QuerySet[Run] = Run.objects.filter(scenario=scenario)
    if iteration:
        runs = runs.filter(iteration=iteration)
    if not (latest := past_runs(runs, 1)):
        return [], 0
    end, span = latest[0].started_at, timedelta(days=days)
    if holding and holding <= end - span:
        end = holding
    runs = runs.filter(listed_at__gt=end - span, listed_at__lte=end)
    if len(found := past_runs(runs, MOST_RUNS)) < MOST_RUNS:
        return found, len(found)
    earlier = runs.filter(listed_at__lt=found[0].started_at, duration__isnull=False)
    more = earlier.count()
    sample = earlier.alias(lot=F("id") * SCATTER % PRIME).filter(lot__lt=PRIME * SAMPLED_RUNS // max(more, 1))
    return past_runs(sample) + found, more + len(found)
