"""The shape of a run document. A key that is absent means "nothing new about this"."""

import datetime as dt
from typing import Annotated, Literal, NotRequired

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    with_config,
)
from typing_extensions import TypedDict

from monitor.documents.states import Outcome, RunState, TaskState
from monitor.documents.values import clean_message, valid_date, valid_deadline, valid_schedule, valid_zone

DEFAULT_NAMESPACE = "default"
LONGEST_CAVEAT = 2000
MAX_MILESTONES = 100
MAX_REFERENCES = 1000
NO_NUL = r"^[^\x00]*$"

# 500 characters keep the widest name inside what a PostgreSQL index entry can hold.
Name = Annotated[str, StringConstraints(min_length=1, max_length=500, pattern=NO_NUL)]
ShortName = Annotated[str, StringConstraints(min_length=1, max_length=250, pattern=NO_NUL)]
Label = Annotated[str, StringConstraints(max_length=250, pattern=NO_NUL)]
Message = Annotated[str, BeforeValidator(clean_message)]
Link = Annotated[str, StringConstraints(max_length=4000, pattern=r"^https?://[^\x00-\x20]+$")]
Labels = Annotated[list[ShortName], Field(max_length=100)]
Count = Annotated[int, Field(ge=0, le=1_000_000_000)]
Positive = Annotated[int, Field(ge=1, le=1_000_000_000)]
Amount = Annotated[float, Field(ge=0, le=1_000_000_000)]

Load = Annotated[float, Field(gt=0, le=1_000_000_000)]
RunType = Literal["scheduled", "triggered", "backfill"]
Zone = Annotated[str, AfterValidator(valid_zone)]
WaitReason = Literal[
    "startup", "handover", "queue", "limit", "exclusive", "earlier_date", "hold", "sensor", "unexplained"
]

# A misspelt key would silently lose an edge or a time, so unknown keys are refused.
strict_keys = with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))


@strict_keys
class Reference(TypedDict):
    """Names another run, which need not be stored. With neither key nor date, the times decide."""

    scenario: ShortName
    namespace: NotRequired[ShortName]
    key: NotRequired[ShortName]
    date: NotRequired[Annotated[str, BeforeValidator(valid_date)]]  # a processing date, or a logical date
    task: NotRequired[Name]


@strict_keys
class Container(Reference):
    attempt: NotRequired[Positive]


References = Annotated[list[Reference], Field(max_length=MAX_REFERENCES)]


@strict_keys
class WaitDocument(TypedDict):
    reason: WaitReason
    started_at: dt.datetime
    finished_at: dt.datetime
    subject: NotRequired[Label]
    tasks: NotRequired[list[Name]]
    freed_by: NotRequired[Name]
    inferred: NotRequired[bool]  # the source gives the times, and the reason is a guess


@strict_keys
class AttemptDocument(TypedDict, total=False):
    id: ShortName
    queued_at: dt.datetime
    started_at: dt.datetime
    finished_at: dt.datetime
    outcome: Outcome
    message: Message
    release_seconds: Amount
    waits: list[WaitDocument]


@strict_keys
class HoldDocument(TypedDict):
    started_at: dt.datetime
    finished_at: NotRequired[dt.datetime]


@strict_keys
class TaskDocument(TypedDict):
    name: Name
    label: NotRequired[Name]
    map_label: NotRequired[Label]  # shown in place of the index in `load[3]`, in this run only
    after: NotRequired[list[str]]
    own_after: NotRequired[list[Name]]  # where the rest of `after` comes from its group, or is a guess
    waits_for: NotRequired[References]
    triggers: NotRequired[References]  # for a source whose triggered runs do not name their parent
    state: NotRequired[TaskState]
    observed_at: NotRequired[dt.datetime]
    group: NotRequired[Label]
    connection: NotRequired[Label]
    weight: NotRequired[Amount]
    priority: NotRequired[Annotated[int, Field(ge=-(2**31), lt=2**31)]]
    retry_limit: NotRequired[Count]
    retryable: NotRequired[bool]
    backoff_seconds: NotRequired[Count]
    timeout_seconds: NotRequired[Positive]
    exclusive: NotRequired[list[Name]]
    multiday: NotRequired[Literal["independent", "in_order", "fully_processed"]]
    runs_after_failure: NotRequired[bool]  # it starts once its parents have ended, however they did
    teardown: NotRequired[bool]  # its own failure does not fail the run
    sensor: NotRequired[bool]
    slotless: NotRequired[bool]  # it waits without a slot, as a deferred task does
    source_state: NotRequired[Label]  # where the source's word says more than ours
    url: NotRequired[Link]
    holds: NotRequired[list[HoldDocument]]
    resolved_at: NotRequired[dt.datetime]
    attempts: NotRequired[list[AttemptDocument]]
    cleared_after: NotRequired[list[ShortName]]  # the ids of attempts after which it had failed for good


@strict_keys
class CapacityDocument(TypedDict, total=False):
    limit: Positive
    load: Load


@strict_keys
class LimitsDocument(CapacityDocument, total=False):
    groups: dict[ShortName, CapacityDocument]
    connections: dict[ShortName, CapacityDocument]


@strict_keys
class LimitChangeDocument(TypedDict):
    at: AwareDatetime
    before: LimitsDocument


@strict_keys
class MilestoneDocument(TypedDict):
    name: ShortName
    tasks: Annotated[list[Name], Field(min_length=1)]
    deadline: NotRequired[Annotated[str, AfterValidator(valid_deadline)]]
    timezone: NotRequired[Zone]


@strict_keys
class RunDocument(TypedDict):
    scenario: ShortName
    namespace: NotRequired[ShortName]
    key: ShortName
    date: NotRequired[dt.date]
    iteration: NotRequired[Label]
    version: NotRequired[Label]
    state: NotRequired[RunState]
    run_type: NotRequired[RunType]
    scheduled_for: NotRequired[dt.datetime]  # the scheduled time that it stands in for
    logical_date: NotRequired[dt.datetime]  # by which other runs may refer to it
    triggered_by: NotRequired[References]
    inside: NotRequired[Container]
    planned_at: NotRequired[dt.datetime]
    started_at: NotRequired[dt.datetime]
    finished_at: NotRequired[dt.datetime]
    observed_at: NotRequired[dt.datetime]
    heard_at: NotRequired[dt.datetime]
    initiator: NotRequired[Label]
    source_system: NotRequired[Label]
    variant: NotRequired[Label]
    url: NotRequired[Link]
    owners: NotRequired[Labels]
    tags: NotRequired[Labels]
    timezone: NotRequired[Zone]
    note: NotRequired[Message]
    dependencies_known: NotRequired[bool]
    caveat: NotRequired[Annotated[str, StringConstraints(max_length=LONGEST_CAVEAT, pattern=NO_NUL)]]
    limit: NotRequired[Positive]
    limit_inferred: NotRequired[bool]
    load: NotRequired[Load]
    groups: NotRequired[dict[ShortName, CapacityDocument]]
    connections: NotRequired[dict[ShortName, CapacityDocument]]
    milestones: NotRequired[Annotated[list[MilestoneDocument], Field(max_length=MAX_MILESTONES)]]
    limit_changes: NotRequired[list[LimitChangeDocument]]
    schedule: NotRequired[Annotated[Label, AfterValidator(valid_schedule)]]
    tasks: list[TaskDocument]
