"""Each page with 2,000 scenarios against 200. A tenth of them are running, in both."""

from statistics import median

from django.contrib.auth.models import User
from django.test import Client

from analytics.alerts.watcher import checks
from analytics.scenarios.digests import renew_digests
from analytics.scenarios.listing import SORTS, recent_period
from bench.harness import seconds, sql, verdict
from monitor.lib import cache
from monitor.models import Run, Scenario
from tasker_site.database import database
from tests.forecasting import refresh_all_outlooks
from tests.large_estate import FAMILY, Family, families_of, store_days

FEW, MANY, DAYS, ROUNDS, TARGET = 200, 2000, 10, 15, 2
# Copies each scenario's first delivery to the days before it. One in twenty is missed.
A_MONTH = """
INSERT INTO analytics_delivery (
    scenario_id, milestone, tasks, timezone, date, deadline, planned_at, ended_at, reached_at, status, missed,
    cause, excused_by, excuse, has_run, is_stopped, is_current
)
SELECT scenario_id, milestone, tasks, timezone, date - days, due, due, due, due,
    CASE WHEN is_missed THEN 'missed' ELSE 'met' END, is_missed, '', '', '', true, false, false
FROM (SELECT DISTINCT ON (scenario_id) * FROM analytics_delivery ORDER BY scenario_id, deadline) d,
    generate_series(1, 28) days,
    LATERAL (SELECT deadline - days * interval '1 day' AS due, mod(id + days, 20) = 0 AS is_missed) its
WHERE date > current_date - 7
"""


def pages() -> dict[str, str]:
    scenario = Scenario.objects.get(name="report_0000")
    run = Run.objects.filter(scenario=scenario).latest("listed_at")
    return {
        "Scenarios": "/scenarios/",
        **{f"Scenarios, by {it}": f"/scenarios/?sort=-{it}" for it in SORTS[1:]},
        "Scenarios, a search": "/scenarios/?q=report",
        "Scenarios, a team": "/scenarios/?owner=team+0",
        "A scenario's home": scenario.get_absolute_url(),
        "Search": "/search/?q=report_001",
        "Team chooser": "/accounts/team/",
        "Dashboard": "/",
        "Dashboard, a team": "/?owner=team+0",
        "Monitor": "/monitor/",
        "Run page": run.get_absolute_url(),
        "Map": "/map/",
        "Map, a scenario": "/map/?scenario=report_0000",
        "Stats": "/stats/?scenario=report_0000",
        "Bottlenecks": "/stats/bottlenecks/",
        "SLA, 30 days": f"/sla/?from={recent_period().first}",
        "Alerts": "/alerts/",
        "Dispatcher": "/dispatcher/",
        "Sources": "/sources/",
    }


def add(families: list[Family]) -> None:
    store_days(families, range(DAYS, -1, -1))
    sql("VACUUM ANALYZE")
    refresh_all_outlooks()
    sql(A_MONTH)
    renew_digests(Scenario.objects.all(), float("inf"))
    for check in checks():
        check.run()
    sql("VACUUM ANALYZE")


def measure(client: Client, url: str) -> tuple[float, float]:
    """With an empty cache, and then as its readers meet it."""
    assert client.get(url, follow=True).status_code == 200
    cache.clear()
    cold, *warm = (seconds(lambda: client.get(url, follow=True)) for _ in range(ROUNDS + 1))
    return cold, median(warm)


def main() -> None:
    client, families = Client(SERVER_NAME="localhost"), families_of(MANY, MANY // 10)
    client.force_login(User.objects.create_superuser("bench"))
    # Ten in a row have all the owners, and the running ones come first.
    first = [it for it in families if it.number // 10 % (MANY // FEW) == 0][: FEW // len(FAMILY)]
    add(first)
    few = {name: measure(client, url) for name, url in pages().items()}
    add([it for it in families if it not in first])
    print(f"{FEW:,} scenarios against {Scenario.objects.count():,}; then the same with an empty cache")
    for name, url in pages().items():
        (cold_before, before), (cold, after) = few[name], measure(client, url)
        times = f"{before * 1000:4.0f} ms {after * 1000:4.0f} ms {after / before:4.1f}×"
        colds = f"{cold_before * 1000:5.0f} ms {cold * 1000:5.0f} ms"
        print(f"{name:26}{times} {verdict(after / before, TARGET):20}{colds}")


if __name__ == "__main__":
    with database():
        main()
