"""The parts of Airflow's replies that we use."""

from datetime import timedelta
from typing import Annotated

from pydantic import AwareDatetime

from monitor.documents.mapped import UNMAPPED, Instance
from monitor.documents.schema import Name, ShortName
from monitor.sources.json_values import OR_NONE, Reply

RunId = tuple[str, str]  # a DAG's id and its run's
Id = Annotated[ShortName | None, OR_NONE]


class Version(Reply):
    id: str
    version_number: int


class Tag(Reply):
    name: str


class Dag(Reply):
    dag_id: str
    is_paused: bool | None = False
    is_stale: bool = False
    timetable_summary: str | None = None
    tags: list[Tag] = []
    owners: list[str] = []
    max_active_tasks: int | None = None
    max_active_runs: int | None = None
    next_dagrun_run_after: AwareDatetime | None = None

    @property
    def is_scheduled_on_assets(self) -> bool:
        return not self.is_stale and "asset" in (self.timetable_summary or "").lower()


class DagDetails(Reply):
    timezone: str | None = None
    latest_dag_version: Version | None = None


class ClassRef(Reply):
    module_path: str | None = None
    class_name: str | None = None


class Delay(Reply):
    days: int = 0
    seconds: int = 0

    @property
    def total(self) -> int:
        return int(timedelta(self.days, self.seconds).total_seconds())


class Operator(Reply):
    task_id: str
    downstream_task_ids: list[str] | None = None
    is_mapped: bool | None = None
    class_ref: ClassRef | None = None
    retry_delay: Delay | None = None
    trigger_rule: str | None = None


class Operators(Reply):
    tasks: list[Operator]


class StructureNode(Reply):
    id: str
    type: str = "task"
    is_mapped: bool | None = None
    children: "list[StructureNode] | None" = None


class StructureEdge(Reply):
    source_id: str
    target_id: str


class Structure(Reply):
    nodes: list[StructureNode]
    edges: list[StructureEdge]


class Pool(Reply):
    name: str
    slots: int


class DagRun(Reply):
    dag_id: str
    dag_run_id: str
    state: str
    run_after: AwareDatetime
    logical_date: AwareDatetime | None = None
    queued_at: AwareDatetime | None = None
    start_date: AwareDatetime | None = None
    end_date: AwareDatetime | None = None
    run_type: str | None = None
    triggering_user_name: str | None = None
    note: str | None = None
    dag_versions: list[Version] = []
    was_due_then: bool = True  # Airflow 2 may give only a logical date for `run_after`

    @property
    def id(self) -> RunId:
        return self.dag_id, self.dag_run_id

    @property
    def ended(self) -> bool:
        return self.state in ("success", "failed")

    @property
    def versions(self) -> list[Version]:
        return sorted(self.dag_versions, key=lambda version: version.version_number)


class Rendered(Reply):
    """The templated fields of the operators that link DAGs. Any other may have a field of such a name."""

    trigger_dag_id: Id = None
    wait_for_completion: Annotated[bool | None, OR_NONE] = None
    external_dag_id: Id = None
    external_task_id: Id = None
    external_task_ids: Annotated[list[ShortName] | None, OR_NONE] = None
    external_task_group_id: Id = None

    @property
    def is_of_a_sensor(self) -> bool:
        """An ExternalTaskMarker names a DAG too, but has no list of tasks."""
        return bool(self.external_dag_id) and "external_task_ids" in self.model_fields_set

    @property
    def external_tasks(self) -> list[str]:
        single = self.external_task_id or self.external_task_group_id
        return self.external_task_ids or ([single] if single else [])


class Try(Reply):
    """A task instance as it stands, or one of its earlier tries."""

    dag_id: str
    dag_run_id: str
    task_id: str
    map_index: int = UNMAPPED
    state: str | None = None
    try_number: int
    max_tries: int = 0
    scheduled_when: AwareDatetime | None = None
    queued_when: AwareDatetime | None = None
    start_date: AwareDatetime | None = None
    end_date: AwareDatetime | None = None
    pool: str = "default_pool"
    pool_slots: int = 1
    priority_weight: int | None = None
    operator: str | None = None
    operator_name: str | None = None
    task_display_name: str | None = None
    rendered_map_index: Annotated[str | None, OR_NONE] = None
    rendered_fields: Annotated[Rendered | None, OR_NONE] = None

    @property
    def run(self) -> RunId:
        return self.dag_id, self.dag_run_id

    @property
    def instance(self) -> Instance:
        return self.task_id, self.map_index


class AssetEvent(Reply):
    timestamp: AwareDatetime
    source_dag_id: Id = None
    source_run_id: Id = None
    source_task_id: Id = None
    source_map_index: int | None = None

    @property
    def map_index(self) -> int:
        return UNMAPPED if self.source_map_index is None else self.source_map_index


class AssetEvents(Reply):
    asset_events: list[AssetEvent]


class AssetUser(Reply):
    dag_id: ShortName
    task_id: str = ""


class Asset(Reply):
    scheduled_dags: list[AssetUser] = []
    producing_tasks: list[AssetUser] = []


class XComText(Reply):
    timestamp: AwareDatetime
    value: Name


class XComKeys(Reply):
    value: list[ShortName]


class Frame(Reply):
    filename: str = ""
    lineno: int = 0
    name: str = ""


class Raised(Reply):
    exc_type: str = "Exception"
    exc_value: str = ""
    frames: list[Frame] = []


class LogLine(Reply):
    event: str = ""
    timestamp: Annotated[str | None, OR_NONE] = None
    level: Annotated[str | None, OR_NONE] = None
    logger: Annotated[str | None, OR_NONE] = None
    filename: Annotated[str | None, OR_NONE] = None
    error_detail: Annotated[list[Raised] | None, OR_NONE] = None  # the last one raised comes first


class Log(Reply):
    content: list[LogLine | str]

    @property
    def lines(self) -> list[str]:
        return [it if isinstance(it, str) else it.event for it in self.content]


class LogEntry(Reply):
    when: AwareDatetime
    event: str
    task_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
