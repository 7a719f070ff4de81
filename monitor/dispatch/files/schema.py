"""The shape of a scenario file."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from monitor.documents.schema import (
    DEFAULT_NAMESPACE,
    MAX_MILESTONES,
    NO_NUL,
    Amount,
    Count,
    Name,
    Positive,
    ShortName,
    Zone,
)
from monitor.documents.states import DEFAULT_RETRY_LIMIT
from monitor.documents.values import valid_deadline, valid_schedule, valid_zone

MAX_TASKS = 20_000
MAX_BYTES = 10_000_000

Command = Annotated[str, StringConstraints(min_length=1, max_length=100_000, pattern=NO_NUL)]
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[list[Name], ONE_OR_MORE]
Load = Annotated[float, Field(ge=0.001, le=1_000_000_000)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def without_blanks(cls, given: Any) -> Any:
        """A key with nothing after it says nothing."""
        if isinstance(given, dict):
            return {
                key: value for key, value in given.items() if value is not None or key not in cls.model_fields
            }
        return {} if given is None else given


class Levers(Part):
    limit: Positive | None = None
    load: Load | None = None


class Group(Levers):
    after: Names = []


class Connection(Levers):
    url_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=250)] | None = (
        None
    )


class Task(Part):
    name: Name
    shell: Command | None = None
    sql: Annotated[list[Command], ONE_OR_MORE, Field(min_length=1)] | None = None
    python: Command | None = None
    after: Names = []
    group: ShortName | None = None
    connection: ShortName | None = None
    weight: Amount = 1
    priority: Annotated[int, Field(ge=-1_000_000_000, le=1_000_000_000)] = 0
    retry_limit: Annotated[int, Field(ge=1, le=1_000_000)] = DEFAULT_RETRY_LIMIT
    retryable: bool = True
    backoff_seconds: Count | None = None
    timeout_seconds: Positive | None = None
    exclusive: Names = []
    multiday: Literal["independent", "in_order", "fully_processed"] = "independent"


class Milestone(Part):
    name: ShortName
    tasks: Annotated[Names, Field(min_length=1)]
    deadline: Annotated[str, AfterValidator(valid_deadline)] | None = None
    timezone: Zone | None = None


class ScenarioFile(Levers):
    scenario: ShortName
    namespace: ShortName = DEFAULT_NAMESPACE
    schedule: Annotated[ShortName, AfterValidator(valid_schedule)] | None = None
    timezone: Annotated[str, AfterValidator(valid_zone)] = "UTC"
    catch_up: bool = False
    groups: dict[ShortName, Group] = {}
    connections: dict[ShortName, Connection] = {}
    tasks: Annotated[list[Task], Field(min_length=1, max_length=MAX_TASKS)]
    milestones: Annotated[list[Milestone], Field(max_length=MAX_MILESTONES)] = []

    def members(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.groups}
        for task in self.tasks:
            if task.group:
                found.setdefault(task.group, []).append(task.name)
        return found

    def parents(self) -> dict[str, list[str]]:
        """With those that a group dependency gives."""
        members = self.members()
        inherited = {
            name: [it for other in group.after for it in members.get(other, ())]
            for name, group in self.groups.items()
        }
        return {
            it.name: list(dict.fromkeys([*it.after, *inherited.get(it.group or "", ())])) for it in self.tasks
        }
