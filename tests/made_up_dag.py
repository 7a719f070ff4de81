"""One run of a DAG of any shape, as Airflow's events and REST API would tell it. Benchmarks use it too."""

from uuid import NAMESPACE_URL, uuid5

from monitor.sources.airflow.graph import parents_from
from tests.airflow import Airflow
from tests.builders import at

VERSION = {"id": "made-up", "version_number": 1}


class MadeUpDag:
    def __init__(self, children, name="made_up", silent=(), eager=(), mapped=(), start=0):
        self.name, self.children, self.parents = name, children, parents_from(children)
        self.silent, self.eager, self.mapped, self.start = silent, eager, mapped, start

    def dag_event(self, kind, seconds):
        tasks = {
            name: {"downstream_task_ids": its, "emits_ol_events": name not in self.silent}
            for name, its in self.children.items()
        }
        facets = {"airflow": {"tasks": tasks}} if kind == "START" else {}
        return self._event(kind, seconds, self.name, "", {"airflowDagRun": self._of_run()}, facets)

    def task_event(self, kind, seconds, name, number=1, index=-1, message=""):
        task = {
            "task_id": name,
            "retries": 1,
            "mapped": name in self.mapped,
            "trigger_rule": "one_success" if name in self.eager else "all_success",
            "upstream_task_ids": self.parents[name],
            "downstream_task_ids": self.children[name],
        }
        facet = self._of_run() | {"task": task, "taskInstance": {"try_number": number, "map_index": index}}
        facets = {"airflow": facet, "errorMessage": {"message": message}}
        return self._event(kind, seconds, f"{self.name}.{name}", f"{index} {number}", facets, {})

    def airflow(self, limit=16):
        """Its run is running, and no task has been scheduled."""
        version = VERSION | {"id": f"{self.name} {hash(str(self.children))}"}
        server = Airflow.of_one_dag(
            self.name, self.children, max_active_tasks=limit, latest_dag_version=version
        )
        self.run_row = {"dag_id": self.name, "dag_run_id": "1", "state": "running", "dag_versions": [version]}
        self.run_row |= {"run_after": at(self.start), "start_date": at(self.start), "end_date": None}
        return server

    def row(self, name, index=-1):
        times = dict.fromkeys(["state", "scheduled_when", "queued_when", "start_date", "end_date"])
        which = {"dag_id": self.name, "dag_run_id": "1", "task_id": name, "map_index": index}
        return which | times | {"try_number": 0, "max_tries": 1, "pool": "default_pool"}

    def _of_run(self):
        times = {"run_after": at(0), "start_date": at(self.start)}
        return {"dag": {"dag_id": self.name}, "dagRun": {"run_id": "1", "run_type": "manual", **times}}

    def _event(self, kind, seconds, job, of_try, run_facets, job_facets):
        return {
            "eventType": kind,
            "eventTime": at(seconds),
            "run": {"runId": str(uuid5(NAMESPACE_URL, f"{job} {of_try}")), "facets": run_facets},
            "job": {"namespace": "airflow", "name": job, "facets": job_facets},
        }
