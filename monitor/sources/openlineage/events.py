"""The parts of an OpenLineage run event that we use. Whatever else it has is ignored."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from monitor.documents.schema import Count, Message, Name, ShortName
from monitor.documents.validation import in_our_years
from monitor.documents.values import valid_zone
from monitor.sources.json_values import OR_NONE

EventType = Literal["START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"]


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _listed(value: object) -> object:
    """Airflow sends some lists as Python prints them."""
    if isinstance(value, str):
        return [single or double for single, double in re.findall(r"'([^']*)'|\"([^\"]*)\"", value)]
    return value


def _with_named_zone(value: object) -> object:
    """Java adds the zone's name to the offset, as in 2026-12-20T01:00:00Z[Europe/London]."""
    if not (isinstance(value, str) and (found := re.fullmatch(r"(.+)\[([^\]]+)\]", value))):
        return value
    moment = datetime.fromisoformat(found[1])
    return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(valid_zone(found[2])))


Zoned = Annotated[datetime, BeforeValidator(_with_named_zone)]
Moment = Annotated[Zoned, AfterValidator(in_our_years), AfterValidator(_in_utc)]
Names = Annotated[list[ShortName], BeforeValidator(_listed)]
Id = Annotated[ShortName | None, OR_NONE]


class Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)


def _absent(part: type[Part]) -> Any:
    """All the events that lack it share one. pydantic would copy a default that holds a list."""
    empty = part()
    return Field(default_factory=lambda: empty)


class JobId(Part):
    namespace: Name
    name: Name


class RunId(Part):
    runId: ShortName


class Root(Part):
    job: JobId


class Parent(Part):
    job: JobId
    run: RunId
    root: Annotated[Root | None, OR_NONE] = None


class AssetEvent(Part):
    dag_run_id: Id = None
    asset_event_id: int = 0


class AssetEvents(Part):
    asset_events: list[AssetEvent] = []


class Dependency(Part):
    job: JobId
    run: Annotated[RunId | None, OR_NONE] = None
    airflow: Annotated[AssetEvents | None, OR_NONE] = None


class Dependencies(Part):
    upstream: list[Dependency] = []
    downstream: list[Dependency] = []


class Timetable(Part):
    expression: str | None = None
    timezone: str | None = None


class Dag(Part):
    dag_id: ShortName
    owner: Message = ""
    tags: Names = []
    timetable: Timetable = Timetable()


class DagRun(Part):
    run_id: ShortName
    run_after: Moment | None = None
    logical_date: Moment | None = None
    start_date: Moment | None = None
    run_type: Message = ""
    triggering_user_name: Message = ""
    triggered_by: Id = None
    dag_version_number: int | None = None


class TaskGroup(Part):
    group_id: ShortName | None = None


class Operator(Part):
    task_id: ShortName
    mapped: bool = False
    deferrable: bool = False
    retries: Count = 0
    trigger_rule: str = "all_success"
    operator_class_path: str = ""
    upstream_task_ids: Names = []
    downstream_task_ids: Names = []
    task_group: TaskGroup = TaskGroup()
    trigger_dag_id: Id = None
    trigger_run_id: Id = None
    external_dag_id: Id = None
    external_task_id: Id = None
    external_task_ids: Annotated[Names | None, OR_NONE] = None
    external_task_group_id: Id = None
    external_dates_filter: Annotated[str | None, OR_NONE] = None
    logical_date: Any = None  # an ExternalTaskMarker has one, and a sensor has not


class TaskInstance(Part):
    try_number: Count = 1
    map_index: Annotated[int, Field(ge=-1, le=10**9)] = -1
    rendered_map_index: Annotated[str | None, OR_NONE] = None
    log_url: Message = ""


class AirflowDagRun(Part):
    dag: Dag
    dagRun: DagRun


class AirflowTask(AirflowDagRun):
    task: Operator
    taskInstance: TaskInstance


class AirflowState(Part):
    tasksState: dict[ShortName, str] = {}


class ErrorMessage(Part):
    message: Message = ""


class NominalTime(Part):
    nominalStartTime: Zoned | None = None  # in its own zone, which gives its date


class DbtRun(Part):
    invocation_id: Id = None
    project_name: Id = None
    full_refresh: bool = False


class Test(Part):
    status: Message = ""
    actual: Message | None = None


class Tests(Part):
    tests: list[Test] = []


class RunFacets(Part):
    test: Annotated[Tests | None, OR_NONE] = None
    dbt_run: Annotated[DbtRun | None, OR_NONE] = None
    parent: Parent | None = None
    errorMessage: ErrorMessage = ErrorMessage()
    nominalTime: NominalTime = NominalTime()
    jobDependencies: Dependencies = _absent(Dependencies)
    airflow: AirflowTask | None = None
    airflowDagRun: AirflowDagRun | None = None
    airflowState: AirflowState = _absent(AirflowState)

    @model_validator(mode="before")
    @classmethod
    def _older_name(cls, facets: Any) -> Any:
        older = isinstance(facets, dict) and "parentRun" in facets
        return {"parent": facets["parentRun"], **facets} if older else facets


class GraphTask(Part):
    downstream_task_ids: Names = []
    task_group: ShortName | None = None
    operator: str = ""
    emits_ol_events: bool = True
    is_teardown: bool = False


class AirflowGraph(Part):
    tasks: dict[ShortName, GraphTask] = {}


class JobType(Part):
    integration: str = ""
    jobType: str = ""


class Owner(Part):
    name: Message


class Ownership(Part):
    owners: list[Owner] = []


class Tag(Part):
    key: Message
    value: Message = ""


class Tags(Part):
    tags: list[Tag] = []


class DbtNode(Part):
    unique_id: Name | None = None
    original_file_path: Message = ""
    test_type: Message = ""


class JobFacets(Part):
    dbt_node: Annotated[DbtNode | None, OR_NONE] = None
    airflow: AirflowGraph = _absent(AirflowGraph)
    jobType: JobType = JobType()
    ownership: Ownership = _absent(Ownership)
    tags: Tags = _absent(Tags)


class Run(RunId):
    facets: RunFacets = _absent(RunFacets)


class Job(JobId):
    facets: JobFacets = _absent(JobFacets)


class Dataset(Part):
    namespace: Message
    name: Message
    facets: Any = None  # only dbt's are read


class Event(Part):
    eventTime: Moment
    eventType: EventType = "OTHER"
    run: Run
    job: Job
    inputs: list[Dataset] = []
    outputs: list[Dataset] = []


class Assertion(Part):
    assertion: Message = ""
    success: bool
    name: Id = None
    column: Id = None
    severity: Message = "error"
    actual: Message | None = None


class Assertions(Part):
    assertions: list[Assertion] = []


class DbtConfig(Part):
    materialized: Message = ""
    group: Id = None
    owner: Id = None


class DbtModel(Part):
    config: DbtConfig = DbtConfig()


class DbtDatasetFacets(Part):
    dbt_model: Annotated[DbtModel | None, OR_NONE] = None
    ownership: Annotated[Ownership | None, OR_NONE] = None
    dataQualityAssertions: Annotated[Assertions | None, OR_NONE] = None
