"""The parts of Prefect's replies that we use."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Any

from pydantic import AwareDatetime

from monitor.sources.json_values import OR_NONE, Reply

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
NESTED_IN = "__parents__"


class Details(Reply):
    child_flow_run_id: str | None = None


class State(Reply):
    type: str
    name: str | None = None
    timestamp: AwareDatetime
    message: str | None = None
    state_details: Details = Details()


class Policy(Reply):
    retries: int | None = None
    retry_delay: Annotated[float | None, OR_NONE] = None


class AnyRun(Reply):
    id: str
    name: str
    state: State | None = None
    created: AwareDatetime
    expected_start_time: AwareDatetime | None = None
    start_time: AwareDatetime | None = None
    end_time: AwareDatetime | None = None
    run_count: int = 0
    tags: list[str] = []
    empirical_policy: Policy = Policy()

    @property
    def due_at(self) -> datetime:
        """Of a task, when the flow's code called it."""
        return self.expected_start_time or self.created

    @property
    def state_type(self) -> str:
        return self.state.type if self.state else "PENDING"

    @property
    def ended_at(self) -> datetime | None:
        return (self.end_time or self.state.timestamp) if self.state and self.state.type in ENDED else None


class Creator(Reply):
    display_value: str | None = None


class FlowRun(AnyRun):
    flow_id: str
    deployment_id: str | None = None
    deployment_version: str | None = None
    flow_version: str | None = None
    parent_task_run_id: str | None = None
    auto_scheduled: bool = False
    created_by: Creator | None = None


class Input(Reply):
    id: str | None = None  # of a task run


class TaskRun(AnyRun):
    task_key: str
    dynamic_key: str = ""
    task_inputs: dict[str, list[Input]] = {}
    flow_run_run_count: int = 0

    @property
    def child_id(self) -> str | None:
        """A subflow, or a run of another deployment, has a task that stands in for it."""
        return self.state.state_details.child_flow_run_id if self.state else None

    @cached_property
    def parent_ids(self) -> list[str]:
        return [it.id for name, its in self.task_inputs.items() if name != NESTED_IN for it in its if it.id]

    @property
    def called_in(self) -> str | None:
        return next((it.id for it in self.task_inputs.get(NESTED_IN, ()) if it.id), None)


class Flow(Reply):
    id: str
    name: str


class Rule(Reply):
    cron: str | None = None
    timezone: str | None = None
    day_or: bool = True


class Schedule(Reply):
    active: bool = True
    schedule: Rule


class Deployment(Flow):
    flow_id: str
    paused: bool = False
    schedules: list[Schedule] = []


class Event(Reply):
    id: str
    event: str
    occurred: AwareDatetime
    resource: dict[str, Any]
    related: list[dict[str, Any]] = []

    def id_of(self, kind: str) -> str | None:
        """Of the flow run or the task run that it is about."""
        ids = (str(it.get("prefect.resource.id")) for it in (self.resource, *self.related))
        return next((it.rpartition(".")[2] for it in ids if it.startswith(f"prefect.{kind}.")), None)


class Events(Reply):
    events: list[Event]
    next_page: str | None = None


class LogLine(Reply):
    timestamp: AwareDatetime
    level: int
    message: str
