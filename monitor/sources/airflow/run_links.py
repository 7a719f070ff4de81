"""The links of one DAG run, and the requests that it takes to know them. A run without any costs none."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

from monitor.documents.mapped import Instance, task_name
from monitor.documents.schema import Reference
from monitor.documents.values import given
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.questions import Questions
from monitor.sources.airflow.references import Links, distinct, logical_dates, sensed
from monitor.sources.airflow.replies import AssetEvents, DagRun, Log, Rendered, Try, XComKeys, XComText
from monitor.sources.airflow.tries import Tries

SENSOR, TRIGGER = "ExternalTaskSensor", "TriggerDagRunOperator"
HAS_RUN = ("running", "deferred", "up_for_reschedule", "up_for_retry", "success", "failed", "skipped")
POKE = re.compile(
    r"Poking for (?:tasks (?P<tasks>.+) in dag|task_group '(?P<group>.+)' in dag|DAG)"
    r" '?(?P<dag>[\w.-]{1,250})'? on (?P<dates>\S+) \.\.\."
)
QUOTED = re.compile(r"'([\w.-]{1,250})'")
RUN_URL = re.compile(r"/dags/([\w.%-]{1,250})/runs/")
UNRENDERED = Rendered()

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class _Poke:
    dag: str
    tasks: list[str]
    dates: tuple[str, ...]


class RunLinks:
    def __init__(self, run: DagRun, client: Client, questions: Questions) -> None:
        self._client, self._questions = client, questions
        self._path = api("dags", run.dag_id, "dagRuns", run.dag_run_id)
        self._triggered: dict[Instance, list[Reference]] = {}  # each try may start another run

    def read(self, run: DagRun, instances: Mapping[Instance, Tries]) -> Links:
        is_by_assets = run.run_type == "asset_triggered"
        causes = (
            self._questions.once("assets", self._asset_events, may_yet_come=not run.ended)
            if is_by_assets
            else None
        )
        of_tasks = {key: fields for key, it in instances.items() if (fields := self._of_task(it.row))}
        return Links(list(causes or ()), of_tasks)

    def _of_task(self, row: Try) -> dict[str, Any]:
        """A subclass shows by its templated fields. Airflow keeps those only for a task's latest runs."""
        if row.state not in HAS_RUN or not row.try_number:
            return {}
        fields = row.rendered_fields or UNRENDERED
        if fields.trigger_dag_id or row.operator == TRIGGER:
            return self._of_trigger(row, fields)
        if fields.is_of_a_sensor or row.operator == SENSOR:
            return _waiting_for(self._of_sensor(row, fields))
        return {}

    def _of_trigger(self, row: Try, fields: Rendered) -> dict[str, Any]:
        if row.state == "running" and not fields.wait_for_completion:
            return {}  # it is about to end
        key = self._of_try(row, self._triggered_key)
        dag = key and (fields.trigger_dag_id or self._of_try(row, self._triggered_dag))
        latest: list[Reference] = [{"scenario": dag, "key": key}] if dag and key else []
        known = self._triggered[row.instance] = distinct([*self._triggered.get(row.instance, ()), *latest])
        is_waiting = fields.wait_for_completion and row.state != "up_for_retry"
        return given({"triggers": list(known) or None}) | _waiting_for(latest if is_waiting else [])

    def _of_sensor(self, row: Try, fields: Rendered) -> list[Reference]:
        dag, tasks = fields.external_dag_id, fields.external_tasks
        if not dag and row.state == "running":
            return []  # its fields are rendered a moment after it starts
        # After a failure this lists only the runs that exist.
        keys = self._of_try(row, self._sensed_keys) if row.state == "success" else None
        poke = None if dag and keys else self._of_try(row, self._last_poke)
        if poke and not dag:
            dag, tasks = poke.dag, poke.tasks
        return sensed(dag, tasks, keys or (), poke.dates if poke and poke.dag == dag else ()) if dag else []

    def _of_try(self, row: Try, ask: Callable[[Try], Answer | None]) -> Answer | None:
        name = row.instance, row.try_number, ask.__name__
        return self._questions.once(name, lambda: ask(row), may_yet_come=row.state == "running")

    def _asset_events(self) -> list[Reference]:
        events = parsed(AssetEvents, self._client.get(f"{self._path}/upstreamAssetEvents")).asset_events
        found: list[Any] = [
            given(
                {
                    "scenario": it.source_dag_id,
                    "key": it.source_run_id,
                    "task": it.source_task_id and task_name(it.source_task_id, it.map_index),
                }
            )
            for it in sorted(events, key=lambda it: it.timestamp)
            if it.source_dag_id and it.source_run_id
        ]
        return distinct(found)

    def _triggered_key(self, row: Try) -> str | None:
        entry = parsed(XComText, self._get(row, "xcomEntries/trigger_run_id"))
        is_of_an_earlier_try = row.state == "running" and row.start_date and entry.timestamp < row.start_date
        return None if is_of_an_earlier_try or len(entry.value) > 250 else entry.value

    def _triggered_dag(self, row: Try) -> str | None:
        found = RUN_URL.search(parsed(XComText, self._get(row, "xcomEntries/_link_TriggerDagRunLink")).value)
        return unquote(found[1]) if found else None

    def _sensed_keys(self, row: Try) -> list[str]:
        return parsed(XComKeys, self._get(row, "xcomEntries/external_run_ids")).value

    def _last_poke(self, row: Try) -> _Poke | None:
        """Only its log has the dates, which `execution_delta` or a function may have set."""
        for line in reversed(parsed(Log, self._get(row, f"logs/{row.try_number}")).lines):
            if found := POKE.search(line):
                tasks = QUOTED.findall(found["tasks"] or f"'{found['group'] or ''}'")
                return _Poke(found["dag"], tasks, logical_dates(found["dates"]))
        return None

    def _get(self, row: Try, what: str) -> dict[str, Any]:
        return self._client.get(f"{self._path}/taskInstances/{row.task_id}/{what}", map_index=row.map_index)


def _waiting_for(references: list[Reference]) -> dict[str, Any]:
    """It waits after its start, and so is a sensor, whatever its class is called."""
    return {"waits_for": references, "sensor": True} if references else {}
