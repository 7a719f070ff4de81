"""The parts of Dagster's replies that we use, under its own names."""

import re
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from monitor.sources.json_values import Reply

Seconds = Annotated[datetime, BeforeValidator(lambda it: datetime.fromtimestamp(float(it), UTC))]
Milliseconds = Annotated[datetime, BeforeValidator(lambda it: datetime.fromtimestamp(float(it) / 1000, UTC))]
WRAPPER = re.compile(r"Exceeded max_retries|dagster[\w.]*\.(?!Failure\b)\w+(:|$)", re.MULTILINE)
ENDED = ("SUCCESS", "FAILURE", "CANCELED")


class Pair(Reply):
    key: str
    value: str


class Key(Reply):
    path: list[str]


class Origin(Reply):
    repositoryName: str
    repositoryLocationName: str


class Span(Reply):
    startTime: Seconds | None = None
    endTime: Seconds | None = None


class StepStats(Reply):
    stepKey: str
    attempts: list[Span] = []


class Run(Span):
    id: str
    jobName: str
    status: str
    creationTime: Seconds
    rootRunId: str | None = None
    pipelineSnapshotId: str | None = None
    allPools: list[str] | None = None
    tags: list[Pair] = []
    repositoryOrigin: Origin | None = None
    assetSelection: list[Key] | None = None
    solidSelection: list[str] | None = None
    stepStats: list[StepStats] = []

    @cached_property
    def tag(self) -> dict[str, str]:
        return {it.key: it.value for it in self.tags}

    @property
    def key(self) -> str:
        """A re-execution counts as further tries of the run that it repeats."""
        return self.rootRunId or self.id

    @property
    def location(self) -> str:
        return self.repositoryOrigin.repositoryLocationName if self.repositoryOrigin else ""

    @property
    def ended_at(self) -> datetime | None:
        return (self.endTime or self.creationTime) if self.status in ENDED else None


class Runs(Reply):
    results: list[Run]


class StepKey(Reply):
    key: str


class Input(Reply):
    dependsOn: list[StepKey]


class Step(Reply):
    key: str
    metadata: list[Pair] = []
    inputs: list[Input] = []


class Steps(Reply):
    steps: list[Step] = []


class Plan(Reply):
    runConfig: dict[str, Any] | None = None
    executionPlan: Steps | None = None

    @property
    def steps(self) -> list[Step]:
        return self.executionPlan.steps if self.executionPlan else []


class Raised(Reply):
    message: str
    stack: list[str] = []


class Link(Reply):
    error: Raised


class Error(Raised):
    errorChain: list[Link] = []

    @property
    def real(self) -> Raised:
        """Dagster wraps what the user's code has raised, once or twice."""
        return next((it for it in self.chain if not WRAPPER.match(it.message)), self.chain[-1])

    @property
    def chain(self) -> list[Raised]:
        return [self, *(it.error for it in self.errorChain)]


class Event(Reply):
    kind: str = Field(alias="__typename")
    stepKey: str | None = None
    timestamp: Milliseconds
    message: str = ""
    level: str = ""
    error: Error | None = None
    secondsToWait: float | None = None
    fileKey: str | None = None
    stepKeys: list[str] | None = None


class Events(Reply):
    """Of a run that has been deleted, there are none."""

    cursor: str | None = None
    hasMore: bool = False
    events: list[Event] = []


class Tick(Reply):
    timestamp: Seconds
    cursor: str | None = None
    runIds: list[str] = []
    originRunIds: list[str] = []


class Owner(Reply):
    email: str | None = None
    team: str | None = None

    def __str__(self) -> str:
        return self.team or self.email or ""


class Named(Reply):
    name: str


class Job(Named):
    owners: list[Owner] = []


class Asset(Reply):
    assetKey: Key | None = None
    opNames: list[str]
    jobNames: list[str] = []
    groupName: str | None = None
    owners: list[Owner] = []


class Watched(Reply):
    assetKeys: list[Key] | None = None


class Sensor(Named):
    metadata: Watched


class State(Reply):
    status: str


class Upcoming(Reply):
    timestamp: Seconds


class Ticks(Reply):
    results: list[Upcoming]


class Schedule(Named):
    pipelineName: str
    cronSchedule: str
    executionTimezone: str | None = None
    scheduleState: State
    futureTicks: Ticks


class Repository(Reply):
    location: Named
    pipelines: list[Job]
    assetNodes: list[Asset]
    sensors: list[Sensor]
    schedules: list[Schedule]


class Repositories(Reply):
    nodes: list[Repository] = []


class Pool(Reply):
    concurrencyKey: str
    limit: int | None = None


class PoolSettings(Reply):
    poolGranularity: str | None = None
    defaultPoolLimit: int | None = None


class Instance(Reply):
    concurrencyLimits: list[Pool] = []
    poolConfig: PoolSettings | None = None


class Loaded(Reply):
    kind: str = Field(alias="__typename")


class Location(Named):
    locationOrLoadError: Loaded | None = None


class Locations(Reply):
    locationEntries: list[Location] = []


class Workspace(Reply):
    instance: Instance = Field(default_factory=Instance)
    repositoriesOrError: Repositories = Field(default_factory=Repositories)
    workspaceOrError: Locations = Field(default_factory=Locations)

    @property
    def broken_locations(self) -> list[str]:
        entries = self.workspaceOrError.locationEntries
        return [
            it.name
            for it in entries
            if not it.locationOrLoadError or it.locationOrLoadError.kind == "PythonError"
        ]
