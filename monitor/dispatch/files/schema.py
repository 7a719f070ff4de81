"""The shape of a scenario file."""

import re
from typing import Annotated, Any, Literal, Self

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
    Labels,
    Name,
    Positive,
    ShortName,
    Zone,
)
from monitor.documents.states import DEFAULT_RETRY_LIMIT
from monitor.documents.values import valid_date, valid_deadline, valid_schedule

MAX_TASKS = 20_000
MAX_BYTES = 10_000_000
MOST_AWAITED = 100
PLACEHOLDER = re.compile(r"\{(date|iteration|run)\}")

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


class Awaited(Part):
    """A task, or a whole run, of another scenario."""

    scenario: ShortName
    namespace: ShortName | None = None
    task: Name | None = None
    days_before: Annotated[int, Field(ge=0, le=3660)] = 0
    match: Literal["schedule", "date"] = "schedule"
    key: Annotated[str, StringConstraints(min_length=1, max_length=150, pattern=NO_NUL)] | None = None
    date: Annotated[str, BeforeValidator(valid_date)] | None = None

    @model_validator(mode="after")
    def names_one_run(self) -> Self:
        if sum(map(bool, (self.key, self.date, self.match == "date"))) > 1:
            raise ValueError("may have only one of `key`, `date` and `match`")
        if self.days_before and (self.date or (self.key and not PLACEHOLDER.search(self.key))):
            raise ValueError("names one fixed run, so `days_before` has no effect")
        if self.key and set("{}") & set(PLACEHOLDER.sub("", self.key)):
            raise ValueError(
                "has an unknown placeholder in its `key`; there are {date}, {iteration} and {run}"
            )
        return self

    @property
    def is_of_same_date(self) -> bool:
        return not (self.days_before or self.date) and self.key in (None, "{date}", "{run}")

    def name_from(self, own_namespace: str) -> tuple[str, str]:
        return self.namespace or own_namespace, self.scenario

    def filled_key(self, date: str, iteration: str, run: str) -> str:
        values = {"date": date, "iteration": iteration, "run": run}
        return PLACEHOLDER.sub(lambda it: values[it[1]], self.key or "")[:250] or run


def _each_awaited(given: Any) -> list[Any]:
    """One needs no list, and a whole scenario only its name."""
    items = given if isinstance(given, list) else [given]
    return [{"scenario": it} if isinstance(it, str) else it for it in items]


class Task(Part):
    name: Name
    shell: Command | None = None
    sql: Annotated[list[Command], ONE_OR_MORE, Field(min_length=1)] | None = None
    python: Command | None = None
    after: Names = []
    waits_for: Annotated[list[Awaited], BeforeValidator(_each_awaited), Field(max_length=MOST_AWAITED)] = []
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
    timezone: Zone = "UTC"
    catch_up: bool = False
    owners: Annotated[Labels, ONE_OR_MORE] = []
    tags: Annotated[Labels, ONE_OR_MORE] = []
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
