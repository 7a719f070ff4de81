"""What one task's update costs in a running run of 10,000 tasks, against one of 50, by each way in."""

import json
import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import mean, median
from timeit import timeit

from django.contrib.auth.models import User
from django.test import Client

from bench.harness import verdict
from monitor.accounts.models import Token
from monitor.models import Attempt
from monitor.sources.dagster.follower import DagsterFollower
from monitor.sources.openlineage.folding import fold_pending
from monitor.sources.prefect.follower import PrefectFollower
from tasker_site.database import database
from tests.airflow import PASSWORD, USERNAME, listening
from tests.builders import at, attempt, document, saved_source, task
from tests.made_up_dag import MadeUpDag
from tests.monitor.sources.mirroring import mirror_of
from tests.monitor.sources.openlineage.sending import event
from tests.schedulers import Dagster, Prefect

SIZES, TASKS_MEASURED, ROUNDS = (50, 10_000), 20, 2
Updates = Iterator[Callable[[], object]]


def tree(size: int, name: str) -> tuple[MadeUpDag, list[str], list[str]]:
    """With the tasks that have finished, which are a quarter, and those that run next."""
    names = [f"t{number:05}" for number in range(size)]
    dag = MadeUpDag({it: names[2 * at + 1 : 2 * at + 3] for at, it in enumerate(names)}, name)
    return dag, names[: size // 4], names[size // 4 :][:TASKS_MEASURED]


def post(address: str, body: object) -> None:
    reply = client.post(address, json.dumps(body), content_type="application/json")
    assert reply.status_code < 300, reply.content


def by_post(dag: MadeUpDag, done: list[str], to_come: list[str]) -> Updates:
    ended = set(done)
    tasks = [task(it, *[(1, 2)] * (it in ended), after=" ".join(dag.parents[it])) for it in dag.children]
    post("/api/v1/runs/", document(*tasks, scenario=dag.name))
    for name in to_come:
        for told in attempt(3), attempt(3, 4):
            yield partial(post, "/api/v1/runs/", document(task(name, told), scenario=dag.name))


def sending(*events: dict) -> None:
    post("/api/v1/lineage", events)
    fold_pending()


def by_airflows_events(dag: MadeUpDag, done: list[str], to_come: list[str]) -> Updates:
    sending(
        dag.dag_event("START", 0),
        *(dag.task_event(it, 1, name) for name in done for it in ("START", "COMPLETE")),
    )
    for name in to_come:
        for kind, moment in ("START", 3), ("COMPLETE", 4):
            yield partial(sending, dag.task_event(kind, moment, name))


def by_any_jobs_events(dag: MadeUpDag, done: list[str], to_come: list[str]) -> Updates:
    """Such a run has only the tasks that have started, so all the others have."""

    def events_of(name: str, start: float) -> list[dict]:
        facts = {
            "run": f"{dag.name} {name}",
            "parent": dag.name,
            "reads": " ".join(dag.parents[name]),
            "writes": name,
        }
        return [event("START", name, start, **facts), event("COMPLETE", name, start + 1, **facts)]

    names = list(dag.children)
    earlier = [it for start, name in enumerate(names[:-TASKS_MEASURED]) for it in events_of(name, start)]
    sending(event("START", dag.name, 0), *earlier)
    for start, name in enumerate(names[-TASKS_MEASURED:], len(names)):
        yield from (partial(sending, it) for it in events_of(name, start))


def by_poll(dag: MadeUpDag, done: list[str], to_come: list[str]) -> Updates:
    """Each task has waited for the limit. The stand-in for Airflow holds only the row that has changed."""
    tried = {"try_number": 1, "scheduled_when": at(1), "queued_when": at(1), "start_date": at(1)}
    ended = {it: tried | {"state": "success", "end_date": at(2)} for it in done}
    with listening(dag.airflow()) as airflow:
        airflow.page, mirror = 100, mirror_of(airflow, dag.name)
        airflow.show(dag.run_row, [dag.row(it) | ended.get(it, {}) for it in dag.children])
        mirror.poll()
        for name in to_come:
            began = (
                dag.row(name) | tried | {"scheduled_when": at(2), "queued_when": at(4), "start_date": at(4)}
            )
            for change in {"state": "running"}, {"state": "success", "end_date": at(5)}:
                airflow.show(dag.run_row, [began | change])
                yield mirror.poll


def by_dagsters_poll(dag: MadeUpDag, done: list[str], to_come: list[str]) -> Updates:
    """A recorded run is given this graph."""
    dagster = Dagster()
    run = next(it for it in dagster.data["runs"] if it["jobName"] == "hog")
    plan = dagster.data["answers"][f"Plan {run['id']}"]["runOrError"]
    run |= {"id": dag.name, "jobName": dag.name, "endTime": None, "allPools": [], "stepStats": []}
    plan["executionPlan"]["steps"] = [
        {"key": it, "metadata": [], "inputs": [{"dependsOn": [{"key": one} for one in dag.parents[it]]}]}
        for it in dag.children
    ]
    dagster.data["runs"], dagster.data["answers"][f"Plan {dag.name}"] = [run], {"runOrError": plan}

    def events_of(name: str) -> list[dict]:
        told = {
            "stepKey": name,
            "timestamp": str(int(run["startTime"] + 1) * 1000),
            "message": "",
            "level": "DEBUG",
        }
        return [told | {"__typename": f"ExecutionStep{it}Event"} for it in ("Start", "Success")]

    events = [it for name in done for it in events_of(name)]
    dagster.page, dagster.events_of = 10_000, lambda _: events
    dagster.now = datetime.fromtimestamp(run["startTime"] + 60, UTC)
    with listening(dagster):
        source = saved_source(dag.name, "dagster", url=dagster.url)
        follower = DagsterFollower(source, lambda seconds: None, lambda receipt: None)
        follower.poll()
        for name in to_come:
            for it in events_of(name):
                events.append(it)
                yield follower.poll


def by_prefects_poll(dag: MadeUpDag, done: list[str], to_come: list[str], gathered: bool = False) -> Updates:
    """One task, and then a map over all the others. Prefect has a task only once it has been called."""
    prefect, size = Prefect(), len(dag.children)
    run, called = prefect.data["flow_runs"][0], prefect.data["task_runs"][0]
    news = next(it for it in prefect.data["events"] if it["event"].startswith("prefect.task-run"))
    began = datetime.fromisoformat(run["start_time"])
    states = [it for it in prefect.data["states"][run["id"]] if it["type"] != "COMPLETED"]
    run |= {"id": dag.name, "deployment_id": None, "state": states[-1], "end_time": None}
    flows, tasks = [prefect.data["flows"][0] | {"id": run["flow_id"], "name": dag.name}], []
    prefect.data |= {"flows": flows, "deployments": [], "flow_runs": [run], "task_runs": tasks, "events": []}
    prefect.data["states"][dag.name], prefect._rows = states, prefect.data.get

    def row(number: int, has_ended: bool) -> dict:
        name = "load" if number else "extract"
        start, end = (str(began + timedelta(seconds=10 * number + it)) for it in (0, 5))
        state = (
            {"type": "COMPLETED", "timestamp": end} if has_ended else {"type": "RUNNING", "timestamp": start}
        )
        times = {"expected_start_time": start, "start_time": start, "end_time": end if has_ended else None}
        names = {"id": f"{number:05}", "name": f"{name}-abc", "task_key": name, "dynamic_key": "abc"}
        return called | times | names | {"flow_run_id": dag.name, "state": state}

    tasks += [row(it, it != size - TASKS_MEASURED - 1) for it in range(size - TASKS_MEASURED)]
    if gathered:
        waiting = {"id": "total", "name": "total", "task_key": "total", "start_time": None}
        inputs = {"task_inputs": {"x": [{"id": f"{it:05}"} for it in range(1, size)]}}
        tasks.append(
            row(1, False) | waiting | inputs | {"state": {"type": "PENDING", "timestamp": str(began)}}
        )
    prefect.now = began + timedelta(seconds=10 * size)
    with listening(prefect):
        source = saved_source(dag.name, "prefect", url=prefect.url)
        prefect.password, follower = None, PrefectFollower(source, lambda seconds: None, lambda receipt: None)
        follower.poll()
        for number in range(size - TASKS_MEASURED, size):
            for has_ended in False, True:
                tasks[:] = [row(number, has_ended)]  # as for Airflow, the stand-in holds only this
                resource = {"prefect.resource.id": f"prefect.task-run.{number:05}"}
                related = [{"prefect.resource.id": f"prefect.flow-run.{dag.name}"}]
                told = {"occurred": str(prefect.now), "resource": resource, "related": related}
                prefect.data["events"] = [news | told]
                yield follower.poll


def with_a_task_after_the_map(dag: MadeUpDag, done: list[str], to_come: list[str]) -> Updates:
    """Prefect lists that one at once, so each call of the map gives it another parent."""
    return by_prefects_poll(dag, done, to_come, gathered=True)


def measure(way: Callable[..., Updates]) -> None:
    times: dict[int, list[float]] = {size: [] for size in SIZES}
    for number, size in enumerate(SIZES * ROUNDS):
        name = f"{way.__name__}_{number}"
        times[size] += [timeit(it, number=1) for it in way(*tree(size, name))]
        assert (
            Attempt.objects.filter(task__run__scenario__name=name).exclude(outcome=None).count()
            > TASKS_MEASURED
        )
    small, large = ([average(its) for average in (median, mean)] for its in times.values())
    print(
        f"{way.__name__:25} median {small[0] * 1000:5.1f} ms and {large[0] * 1000:5.1f} ms,"
        f" {large[0] / small[0]:.2f}×; mean {large[1] / small[1]:.2f}× {verdict(large[1] / small[1], 1.5)}",
        flush=True,
    )


if __name__ == "__main__":
    os.environ |= {"AIRFLOW_USERNAME": USERNAME, "AIRFLOW_PASSWORD": PASSWORD}
    with database():
        token = Token.issue(User.objects.create_superuser("sender"))
        client = Client(headers={"Authorization": f"Bearer {token}", "Host": "localhost"})
        for way in (
            by_post,
            by_airflows_events,
            by_any_jobs_events,
            by_poll,
            by_dagsters_poll,
            by_prefects_poll,
            with_a_task_after_the_map,
        ):
            measure(way)
