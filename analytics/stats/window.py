from datetime import datetime, timedelta

from django.db.models import QuerySet

from monitor.analysis.summary import PastRun
from monitor.models import Run, Scenario
from monitor.store.history import past_runs

DEFAULT_DAYS, MOST_DAYS = 60, 3660
MOST_RUNS = 20_000


def runs_of(
    scenario: Scenario, days: int, iteration: str = "", holding: datetime | None = None
) -> list[PastRun]:
    """The days are counted back from its latest run, or from `holding` if they would not reach that."""
    runs: QuerySet[Run] = Run.objects.filter(scenario=scenario)
    if iteration:
        runs = runs.filter(iteration=iteration)
    if not (latest := past_runs(runs, 1)):
        return []
    end, span = latest[0].started_at, timedelta(days=days)
    if holding and holding <= end - span:
        end = holding
    return past_runs(runs.filter(listed_at__gt=end - span, listed_at__lte=end), MOST_RUNS)
