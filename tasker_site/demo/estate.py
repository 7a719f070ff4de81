"""Linked examples: ingest → transform, with a dbt project inside → publish → reporting."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from monitor.documents.defaults import settle
from monitor.documents.rewind import rewound
from monitor.documents.schema import RunDocument
from tasker_site.demo.scenarios import Example, Job
from tasker_site.demo.simulate import simulate

BEGAN_AGO, DUE_MINUTES = timedelta(minutes=24), 45  # which leaves the report at risk when the demo opens
SENSOR = "wait_for_publish"
INGEST = [
    Job("extract_orders", 7),
    Job("extract_customers", 3),
    Job("extract_payments", 4),
    Job("land", 2, ("extract_orders", "extract_customers", "extract_payments")),
]
MODELS = [
    *(Job(f"stg_{name}", 2, group="staging") for name in ("orders", "customers", "payments")),
    Job("dim_customers", 3, ("stg_customers",), "marts"),
    Job("fct_orders", 7, ("stg_orders", "stg_payments"), "marts"),
    Job("fct_margin", 3, ("fct_orders",), "marts"),
    Job("rpt_revenue", 2, ("fct_margin", "dim_customers"), "marts"),
]
# By days ago. When fct_orders was this slow before, the report was sometimes late and sometimes not.
SLOW = {
    0: {"fct_orders": 52},
    8: {"extract_orders": 85},
    13: {"fct_orders": 46},
    19: {"fct_orders": 50},
    26: {"fct_orders": 90},
}
REPORT = [Job("build_report", 6), Job("send_report", 1, ("build_report",))]


def cycle(days_ago: int, start: datetime) -> list[RunDocument]:
    """One day's five runs, to their ends."""
    key = str(start.date())

    def ran(name: str, jobs: list[Job], owner: str, at: datetime, **more: Any) -> RunDocument:
        jobs = [replace(it, minutes=SLOW.get(days_ago, {}).get(it.name, it.minutes)) for it in jobs]
        # The luck goes by age, not by date, so that the demo tells the same story on any day.
        run = simulate(Example(name, jobs, 4, owner=owner, pace=0.5, **more), str(days_ago), at)
        run["key"] = key
        settle(run)
        return run

    ingest = ran("ingest", INGEST, "ingest", start)
    began = ingest["finished_at"] + timedelta(seconds=4)
    shop = ran("shop", MODELS, "analytics", began + timedelta(seconds=25))
    transform = ran(
        "transform", [Job("dbt_build", 0.1), Job("trigger_publish", 0.1, ("dbt_build",))], "analytics", began
    )
    _end_first_task(transform, shop["finished_at"] + timedelta(seconds=6))
    publish = ran(
        "publish", [Job("export_marts", 5)], "analytics", transform["finished_at"] + timedelta(seconds=3)
    )
    jobs = [Job(SENSOR, 0.1, sensor=True), replace(REPORT[0], after=(SENSOR,)), REPORT[1]]
    reporting = ran(
        "reporting", jobs, "finance", start, milestones=[("Revenue report", "send_report", DUE_MINUTES)]
    )
    _end_first_task(reporting, publish["finished_at"] + timedelta(seconds=5 + 7 * (days_ago % 8)))
    reporting["tasks"][0]["waits_for"] = [{"scenario": "publish", "key": key, "task": "export_marts"}]
    shop["inside"] = {"scenario": "transform", "key": key, "task": "dbt_build"}
    for run, scenario, task in (transform, "ingest", "land"), (publish, "transform", "trigger_publish"):
        run["triggered_by"] = [{"scenario": scenario, "key": key, "task": task}]
    for run in shop, transform, publish:
        run["run_type"], run["initiator"] = "triggered", "a trigger"
        del run["planned_at"]
    return [ingest, transform, shop, publish, reporting]


def cycle_so_far(start: datetime, now: datetime) -> list[RunDocument]:
    """Today's runs that have begun."""
    return [rewound(it, now) | {"observed_at": now} for it in cycle(0, start) if it["started_at"] <= now]


def _end_first_task(run: RunDocument, end: datetime) -> None:
    """For a run whose tasks are in a row. The others move with it."""
    first, *rest = (attempt for task in run["tasks"] for attempt in task["attempts"])
    later = end - first["finished_at"]
    first["finished_at"], run["finished_at"] = end, run["finished_at"] + later
    for attempt in rest:
        attempt["started_at"] += later
        attempt["finished_at"] += later
