"""Three ways to tell the console of a run of one task: a run document, Airflow's replies, and its events."""

from contextlib import contextmanager
from uuid import NAMESPACE_URL, uuid5

from monitor.documents.validation import validated
from monitor.store.write import store
from tests import airflow as stand_in
from tests.monitor.sources.mirroring import import_events, mirror_of

DAG = "nightly"
IN_AIRFLOW = {"scheduled": "scheduled", "triggered": "asset_triggered", "backfill": "backfill"}


@contextmanager
def by_document():
    def tell(run, ended):
        attempt = {"started_at": run.started_at}
        if ended:
            attempt |= {"finished_at": run.finished_at, "outcome": "finished" if run.succeeds else "error"}
        times = {"scheduled_for" if run.run_type == "backfill" else "planned_at": run.planned_at}
        task = {"name": "load", "retry_limit": 1, "attempts": [attempt]}
        store(
            [validated({"scenario": DAG, "key": run.key, "run_type": run.run_type, **times, "tasks": [task]})]
        )

    yield tell


@contextmanager
def by_airflow():
    airflow = stand_in.Airflow.of_one_dag(DAG, {"load": []})

    def tell(run, ended):
        state = ("success" if run.succeeds else "failed") if ended else "running"
        times = {"start_date": run.started_at, "end_date": run.finished_at if ended else None, "state": state}
        of_run = {"dag_id": DAG, "dag_run_id": run.key, **times}
        airflow.show(
            of_run
            | {
                "run_type": IN_AIRFLOW[run.run_type],
                "run_after": run.planned_at,
                "queued_at": run.started_at,
            },
            [of_run | {"task_id": "load", "map_index": -1, "try_number": 1}],
        )
        follower.poll()

    with stand_in.listening(airflow):
        follower = mirror_of(airflow)
        yield tell
        follower.close()


@contextmanager
def by_events():
    def event(run, kind, at, task=None):
        dag_run = {"run_id": run.key, "run_type": IN_AIRFLOW[run.run_type]}
        dag_run |= {"run_after": run.planned_at.isoformat(), "start_date": run.started_at.isoformat()}
        facet = {"dag": {"dag_id": DAG}, "dagRun": dag_run}
        facets = (
            {"airflow": facet | {"task": {"task_id": task}, "taskInstance": {}}}
            if task
            else {"airflowDagRun": facet}
        )
        return {
            "eventType": kind,
            "eventTime": at.isoformat(),
            "run": {"runId": str(uuid5(NAMESPACE_URL, f"{run.key} {task}")), "facets": facets},
            "job": {"namespace": "airflow", "name": f"{DAG}.{task}" if task else DAG},
        }

    def tell(run, ended):
        steps = [
            ("START", run.started_at),
            *[("COMPLETE" if run.succeeds else "FAIL", run.finished_at)] * ended,
        ]
        import_events([event(run, kind, at, task) for kind, at in steps for task in ("load", None)])

    yield tell
