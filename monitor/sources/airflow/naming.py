"""What Airflow's things are called here, the same by REST and by OpenLineage."""

from datetime import date, datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

from monitor.documents.mapped import UNMAPPED
from monitor.documents.values import valid_schedule, valid_zone

BY_REST, BY_EVENTS = "airflow", "airflow-openlineage"  # a run's `source_system`
TEARDOWN = "all_done_setup_success"
# The trigger rules under which a task may run though a parent has failed.
AFTER_FAILURE = {"all_done", "all_done_min_one_success", "all_failed", "always", "none_skipped"}
AFTER_FAILURE |= {"one_done", "one_failed", "one_success"}
DAG_CHANGED = (
    "This DAG has had other tasks since, and Airflow 2 keeps only its latest graph, so edges may be missing."
)
STOPPED = "Airflow stopped this run at its dagrun_timeout."


def run_url(base: str, dag: str, run: str) -> str:
    return f"{base}/dags/{quote(dag, safe='')}/runs/{quote(run, safe='')}"


def task_url(run: str, task: str, index: int) -> str:
    return f"{run}/tasks/{quote(task, safe='')}" + ("" if index == UNMAPPED else f"/mapped/{index}")


def grid_url(base: str, dag: str, run: str) -> str:
    """A run's page in Airflow 2."""
    return f"{base}/dags/{quote(dag, safe='')}/grid?dag_run_id={quote(run, safe='')}"


def grid_task_url(run: str, task: str, index: int) -> str:
    return f"{run}&task_id={quote(task, safe='')}" + ("" if index == UNMAPPED else f"&map_index={index}")


def map_label(index: int, rendered: str | None) -> str | None:
    """Without a `map_index_template`, Airflow renders the index itself."""
    label = "".join(filter(str.isprintable, " ".join((rendered or "").split())))[:250]
    return label if index != UNMAPPED and label not in ("", str(index)) else None


def run_type(given: str | None) -> str | None:
    return given and (given if given in ("scheduled", "backfill") else "triggered")


def is_sensor(*operator_names: str | None) -> bool:
    return any("sensor" in name.lower() for name in operator_names if name)


def calendar(cron: str | None, zone: str | None) -> dict[str, str]:
    """The run's schedule and zone. A timetable that is no cron line gives no schedule."""
    try:
        # In a line of six, Airflow has the seconds last, and we have them first.
        usable = cron is not None and len(cron.split()) == 5 and _zone(zone) == (zone or "UTC")
        return {"timezone": _zone(zone), "schedule": valid_schedule(str(cron)) if usable else ""}
    except ValueError:
        return {"timezone": _zone(zone), "schedule": ""}


def date_of(moment: datetime, zone: str | None) -> date:
    return moment.astimezone(ZoneInfo(_zone(zone))).date()


def _zone(name: str | None) -> str:
    try:
        return valid_zone(name or "UTC")
    except ValueError:  # a fixed offset
        return "UTC"
