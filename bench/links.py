"""What explaining linked runs costs, against one run of their size; and what a hub's impact costs."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from math import inf
from statistics import median

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from analytics.api.explain_json import as_json
from analytics.explaining.explanation import explain
from analytics.links.impact import Impact, impact
from analytics.milestones.outlook import outlook
from analytics.sla.keeper import bring_up_to_date
from bench.graphs import START, run_document
from bench.harness import seconds, sql, verdict
from monitor.documents.validation import validated
from monitor.lib import cache
from monitor.store.read import load_run
from monitor.store.write import store
from tasker_site.database import database
from tests.forecasting import refresh_outlooks

ROUNDS, DAYS, RUNS, TASKS, REPORTS = 15, 8, 20, 100, 200
SHAPES: dict[str, Callable[[int], list[int]]] = {  # the runs that each one waits for
    "20 runs, 2 levels": lambda at: list(range(at)) * (at == RUNS - 1),
    "20 runs, 5 levels": lambda at: (
        list(range(max(at - 1 - (at - 1) % 5, 0), at)) if at == 19 else [at - 5] * (at >= 5)
    ),
    "20 runs, 20 levels": lambda at: [at - 1] * bool(at),
}


def linked(name: str, day: int) -> int:
    ends, documents = [], []
    for at in range(RUNS):
        above = SHAPES[name](at)
        start = max((ends[it] + timedelta(seconds=2) for it in above), default=START + timedelta(days=day))
        document = run_document(TASKS, number=day * RUNS + at, start=start)
        document |= {"scenario": f"{name} {at}", "key": str(day)}
        document["triggered_by"] = [{"scenario": f"{name} {it}", "key": str(day)} for it in above]
        documents.append(validated(document))
        ends.append(max(it["finished_at"] for task in documents[-1]["tasks"] for it in task["attempts"]))
    return store(documents)[-1].id


def single(day: int) -> int:
    document = run_document(RUNS * TASKS, number=day, start=START + timedelta(days=day))
    return store([validated(document | {"scenario": "single", "key": str(day)})])[0].id


def explained(run_id: int) -> str:
    return json.dumps(as_json(explain(run := load_run(run_id)), outlook(run), {}, Impact()))


def explaining() -> None:
    latest = {"one run of 2,000": list(map(single, range(DAYS)))[-1]}
    latest |= {name: [linked(name, day) for day in range(DAYS)][-1] for name in SHAPES}
    sql("ANALYZE")
    times: dict[str, list[float]] = {name: [] for name in latest}
    for _ in range(ROUNDS):
        for name, run_id in latest.items():
            cache.clear()
            times[name].append(seconds(lambda run_id=run_id: explained(run_id)))
    base = median(times["one run of 2,000"])
    for name, run_id in latest.items():
        cache.clear()
        with CaptureQueriesContext(connection) as queries:
            steps = len(json.loads(explained(run_id))["full_path"]["tasks"])
        ratio = median(times[name]) / base
        print(f"{name:20}{median(times[name]):.3f} s: {ratio:.2f}× {verdict(ratio, 2)};", end=" ")
        print(f"{len(queries)} queries, {steps} steps")


def hub() -> None:
    due = timezone.now().replace(second=0, microsecond=0) + timedelta(hours=1)

    def run(scenario: str, day: int, start: datetime, minutes: int, outcome: str, **more: object) -> dict:
        start -= timedelta(days=day)
        attempt = {"started_at": start, "finished_at": start + timedelta(minutes=minutes), "outcome": outcome}
        task = {"name": "load", "retry_limit": 1, "attempts": [attempt]}
        if more:
            task |= {"sensor": True, "waits_for": [{"scenario": "hub", "key": str(day), "task": "load"}]}
        return validated(
            {"scenario": scenario, "key": str(day), "planned_at": start, "tasks": [task], **more}
        )

    terms = {
        "schedule": f"{due.minute} {due.hour} * * *",
        "milestones": [{"name": "Sent", "tasks": ["load"], "deadline": "+1h"}],
    }
    for day in range(DAYS, 0, -1):
        reports = [run(f"report {it}", day, due, 1, "finished", **terms) for it in range(REPORTS)]
        store([run("hub", day, due - timedelta(hours=2), 30, "finished"), *reports])
    bring_up_to_date()
    while refresh_outlooks():
        pass
    sql("ANALYZE")
    failed = load_run(store([run("hub", 0, due - timedelta(hours=2), 30, "error")])[0].id)
    cache.clear()
    found: list[Impact] = []
    cold, warm = (seconds(lambda: found.append(impact(failed, seconds=inf))) for _ in range(2))
    print(f"The impact on {len(found[0].hits)} deliveries: {cold:.1f} s, and {warm:.1f} s the next time")
    cache.clear()
    blocking = seconds(lambda: list(iter(refresh_outlooks, False)))
    blocked = sql("SELECT count(*) FROM analytics_delivery WHERE status = 'blocked'")[0][0]
    print(f"Until {blocked} of them are blocked: {blocking:.1f} s")


if __name__ == "__main__":
    with database():
        explaining()
        hub()
