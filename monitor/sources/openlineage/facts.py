"""Boils an event down to what it says about which run."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from monitor.documents.mapped import UNMAPPED
from monitor.documents.schema import DEFAULT_NAMESPACE, MAX_REFERENCES
from monitor.lib.refusals import Refusal, quote
from monitor.sources.airflow import naming
from monitor.sources.airflow.references import logical_dates
from monitor.sources.json_values import read_json
from monitor.sources.openlineage.dbt_facts import DbtFact, dbt_fact, names_of
from monitor.sources.openlineage.events import (
    AirflowDagRun,
    Dataset,
    Event,
    EventType,
    JobId,
    Operator,
    Parent,
    RunFacets,
)

JobKey = tuple[str, str]  # a namespace and a name
LONGEST_SCENARIO = 250


class Group(NamedTuple):
    """A run of ours."""

    namespace: str
    scenario: str
    key: str


@dataclass(slots=True)
class Member:
    """A task in a DAG's graph."""

    children: list[str]
    group: str = ""
    sensor: bool = False
    silent: bool = False
    teardown: bool = False


@dataclass(frozen=True, slots=True)
class Relative:
    """Another job that an event names."""

    namespace: str  # ours, in which it would be if it is a task of Airflow's
    job: str
    run_id: str = ""
    key: str = ""  # of its DAG run
    dag: str = ""  # its root job, if its own name begins with that
    is_task: bool = False  # it is known to be Airflow's
    order: int = 0


@dataclass(frozen=True, slots=True)
class Sensed:
    """What an ExternalTaskSensor waits for."""

    dag: str
    tasks: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()


@dataclass(slots=True)
class Fact:
    """Stored as JSON, without its defaults: a field may be added, but none renamed."""

    role: Literal["dag", "task", "job"]  # the first two are Airflow's
    type: EventType
    job: JobKey
    message: str = ""
    planned_at: datetime | None = None
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    upstream: tuple[JobKey, ...] = ()
    downstream: tuple[JobKey, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    by_hand: bool = False  # Airflow's word on a task that someone marked, which has none of its facets
    parent: Relative | None = None  # only if its name may be that of an Airflow task
    dbt: DbtFact | None = None
    # Of Airflow's run:
    causes: tuple[Relative, ...] = ()
    pass_start: datetime | None = None  # a clear starts a new pass
    logical_date: datetime | None = None
    version: int | None = None
    initiator: str = ""
    run_type: str | None = None
    scheduled_for: datetime | None = None
    cron: str | None = None
    zone: str | None = None
    link: str = ""
    graph: dict[str, Member] | None = None
    states: dict[str, str] | None = None
    # Of Airflow's task:
    task: str = ""
    index: int = UNMAPPED
    map_label: str | None = None
    number: int = 1
    retries: int = 0
    group: str = ""
    mapped: bool = False
    sensor: bool = False
    deferrable: bool = False
    eager: bool = False  # it may start before all of its parents have ended
    runs_after_failure: bool = False
    senses: Sensed | None = None
    triggers: tuple[str, str] | None = None  # a DAG and its run

    @property
    def is_an_invocation(self) -> bool:
        return self.dbt is not None and not self.dbt.node


class Heard(NamedTuple):
    """A fact, and the first and the last time at which an event gave it."""

    run_id: str
    first_at: datetime
    last_at: datetime
    fact: Fact
    data: str  # as stored, which breaks ties
    group: Group  # that its event named


class Notice(NamedTuple):
    group: Group
    run_id: str
    at: datetime
    data: str
    scope: str
    mentions: tuple[str, ...] = ()  # the ids of other OpenLineage runs, whose facts its run needs
    heads: Group | None = None  # a run that it makes even before any of its children is heard of
    is_needed: bool = True

    @property
    def digest(self) -> UUID:
        said = "\x00".join([*self.group, self.run_id, self.scope, self.data])
        return UUID(bytes=hashlib.blake2b(said.encode(), digest_size=16).digest())


FACT = TypeAdapter(Fact)
EAGER_RULES = ("one_", "always")
LOG_URL = re.compile(r"(https?://[!-~]{1,1000}?)/dags/")


def by_run_id(heard: Iterable[Heard]) -> defaultdict[str, list[Heard]]:
    found = defaultdict(list)
    for it in heard:
        found[it.run_id].append(it)
    return found


def read_events(data: bytes, namespace: str | None) -> Iterator[Notice]:
    """One event, a list of them, or one a line. Events about datasets and jobs alone hold no run."""
    for line, value in read_json(data, nulls=False):
        for number, raw in enumerate(value if isinstance(value, list) else [value], 1):
            try:
                if not _is_static(raw):
                    yield notice(_event(raw), namespace)
            except Refusal as refusal:
                where = f"event {number}: " if isinstance(value, list) else f"line {line}: " * (line > 1)
                raise Refusal(f"{where}{refusal}") from None


def notice(event: Event, namespace: str | None) -> Notice:
    facets, job = event.run.facets, event.job
    fact = Fact("job", event.eventType, (job.namespace, job.name), facets.errorMessage.message)
    if airflow := facets.airflow if job.facets.jobType.integration in ("", "AIRFLOW") else None:
        _of_task(fact, event)
    elif facets.airflowDagRun:
        _of_dag(fact, event)
        fact.causes = _causes(facets, namespace or DEFAULT_NAMESPACE)
    else:
        _of_job(fact, event)
        if facets.parent and "." in facets.parent.job.name:
            fact.parent = _parent(facets.parent, namespace or DEFAULT_NAMESPACE)
    heads = None
    if of_run := airflow or facets.airflowDagRun:
        _of_dag_run(fact, of_run)
        group = Group(namespace or DEFAULT_NAMESPACE, of_run.dag.dag_id, of_run.dagRun.run_id)
    else:
        head, run = (facets.parent.job, facets.parent.run) if facets.parent else (job, event.run)
        group = Group(_short(namespace or head.namespace), _short(head.name), run.runId)
        if fact.is_an_invocation and facets.parent:
            heads = _of_invocation(event, namespace)
        elif fact.dbt:
            group = _of_invocation(event, namespace)
    return Notice(
        group,
        event.run.runId,
        event.eventTime,
        FACT.dump_json(fact, exclude_defaults=True).decode(),
        namespace or "",
        tuple({it.run_id for it in fact.causes[-MAX_REFERENCES:] if it.run_id}),
        heads,
        is_needed=not (fact.dbt and job.facets.jobType.jobType == "SQL"),  # its model shows its time
    )


def _of_invocation(event: Event, namespace: str | None) -> Group:
    """For the event of the invocation, or of one of its nodes."""
    job = JobId(namespace=event.job.namespace, name=event.job.name)
    run_id = event.run.runId
    parent = event.run.facets.parent
    outer = parent and (parent.root.job if parent.root else parent.job)
    if parent and event.job.facets.jobType.jobType != "JOB":
        job, run_id = parent.job, parent.run.runId
    own_namespace, scenario = names_of(
        job.namespace, job.name, outer.namespace if outer and outer != job else None
    )
    return Group(_short(namespace or own_namespace), _short(scenario), run_id)


def _is_static(raw: object) -> bool:
    return (
        isinstance(raw, dict)
        and "eventTime" in raw
        and not raw.keys() & {"run", "eventType"}
        and bool(raw.keys() & {"job", "dataset"})
    )


def _event(raw: object) -> Event:
    if not isinstance(raw, dict):
        raise Refusal(f"an OpenLineage event is a JSON object, not {quote(raw)}")
    try:
        return Event.model_validate(raw)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            raise Refusal(f"{field} is missing from the OpenLineage event") from None
        cause = problem["msg"].removeprefix("Value error, ")
        raise Refusal(f"{field}: {cause[0].lower()}{cause[1:]}; it is {quote(problem['input'])}") from None


def _of_job(fact: Fact, event: Event) -> None:
    facets, described = event.run.facets, event.job.facets
    fact.planned_at = facets.nominalTime.nominalStartTime
    fact.by_hand = described.jobType.integration == "AIRFLOW" and event.eventType != "START"
    fact.dbt = dbt_fact(event)
    fact.owners = tuple(owner.name for owner in described.ownership.owners)
    fact.tags = tuple(
        it.key if it.value in ("", it.key, "true") else f"{it.key}={it.value}" for it in described.tags.tags
    )
    fact.upstream = tuple((it.job.namespace, it.job.name) for it in facets.jobDependencies.upstream)
    fact.downstream = tuple((it.job.namespace, it.job.name) for it in facets.jobDependencies.downstream)
    fact.inputs, fact.outputs = _datasets(event.inputs), _datasets(event.outputs)


def _of_task(fact: Fact, event: Event) -> None:
    assert event.run.facets.airflow
    task, instance = event.run.facets.airflow.task, event.run.facets.airflow.taskInstance
    fact.role = "task"
    fact.task = task.task_id
    fact.index = instance.map_index
    fact.number = instance.try_number
    fact.map_label = naming.map_label(instance.map_index, instance.rendered_map_index)
    fact.retries, fact.group, fact.mapped = task.retries, task.task_group.group_id or "", task.mapped
    fact.sensor, fact.deferrable = naming.is_sensor(task.operator_class_path), task.deferrable
    fact.eager = task.trigger_rule.startswith(EAGER_RULES)
    fact.runs_after_failure = task.trigger_rule in naming.AFTER_FAILURE
    fact.upstream = tuple(("", name) for name in sorted(task.upstream_task_ids))
    fact.downstream = tuple(("", name) for name in sorted(task.downstream_task_ids))
    if found := LOG_URL.match(instance.log_url):
        fact.link = found[1]
    fact.inputs, fact.outputs = _datasets(event.inputs), _datasets(event.outputs)
    fact.senses = _sensed(task)
    if task.trigger_dag_id and task.trigger_run_id:
        fact.triggers = task.trigger_dag_id, task.trigger_run_id


def _sensed(task: Operator) -> Sensed | None:
    if not task.external_dag_id or task.logical_date or "Marker" in task.operator_class_path:
        return None
    single = task.external_task_id or task.external_task_group_id
    tasks = task.external_task_ids or ([single] if single else [])
    return Sensed(task.external_dag_id, tuple(tasks), logical_dates(task.external_dates_filter or ""))


def _causes(facets: RunFacets, namespace: str) -> tuple[Relative, ...]:
    """The asset events that a DAG run has consumed, and the job that triggered it."""
    assert facets.airflowDagRun
    found = [
        Relative(
            namespace,
            it.job.name,
            it.run.runId if it.run else "",
            event.dag_run_id or "",
            is_task=bool(event.dag_run_id),
            order=event.asset_event_id,
        )
        for it in facets.jobDependencies.upstream
        for event in (it.airflow.asset_events if it.airflow else ())
        if event.dag_run_id or it.run
    ]
    if facets.parent:
        run = facets.airflowDagRun.dagRun
        is_task = run.run_type == "operator_triggered" or run.triggered_by == "operator"
        parent = _parent(facets.parent, namespace)
        found.append(replace(parent, run_id=facets.parent.run.runId, is_task=is_task))
    return tuple(sorted(found, key=lambda it: it.order))


def _parent(parent: Parent, namespace: str) -> Relative:
    root = parent.root.job.name if parent.root else ""
    return Relative(namespace, parent.job.name, dag=root if parent.job.name.startswith(f"{root}.") else "")


def _of_dag(fact: Fact, event: Event) -> None:
    fact.role = "dag"
    fact.states = event.run.facets.airflowState.tasksState or None
    fact.graph = {
        name: Member(
            it.downstream_task_ids,
            it.task_group or "",
            naming.is_sensor(it.operator),
            not it.emits_ol_events,
            it.is_teardown,
        )
        for name, it in event.job.facets.airflow.tasks.items()
    } or None


def _of_dag_run(fact: Fact, facet: AirflowDagRun) -> None:
    dag, run = facet.dag, facet.dagRun
    fact.planned_at, fact.pass_start, fact.logical_date = run.run_after, run.start_date, run.logical_date
    fact.version, fact.initiator = run.dag_version_number, (run.triggering_user_name or run.run_type)[:250]
    if run.run_type == "backfill":  # it was never due at the date that it is for
        fact.planned_at, fact.scheduled_for = run.start_date, run.run_after
    fact.run_type = naming.run_type(run.run_type) or None
    fact.cron, fact.zone = dag.timetable.expression, dag.timetable.timezone
    fact.owners, fact.tags = tuple(sorted(it.strip() for it in dag.owner.split(","))), tuple(sorted(dag.tags))


def _datasets(datasets: list[Dataset]) -> tuple[str, ...]:
    return tuple(sorted({f"{it.namespace} {it.name}" for it in datasets}))


def _short(name: str) -> str:
    """Some producers make very long names, which may differ only at the end."""
    if len(name) <= LONGEST_SCENARIO:
        return name
    return f"{name[: LONGEST_SCENARIO - 9]}…{hashlib.blake2b(name.encode(), digest_size=4).hexdigest()}"
