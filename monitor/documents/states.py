"""The states of runs, tasks and attempts, and the chips that group them."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal, get_args

RunState = Literal["waiting", "running", "finished", "error", "cancelled"]
TaskState = Literal[
    "waiting", "running", "finished", "warning", "skipped", "error", "held", "resolved", "cancelled"
]
Outcome = Literal["finished", "warning", "error", "timeout", "lost", "cancelled"]
# The most urgent first.
MilestoneStatus = Literal["late", "blocked", "at_risk", "missed", "waiting", "on_track", "met", "excused"]

RUN_STATES: tuple[RunState, ...] = get_args(RunState)
TASK_STATES: tuple[TaskState, ...] = get_args(TaskState)
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

ACTIVE_RUN_STATES = ("waiting", "running")
COMPLETED = frozenset({"finished", "warning", "skipped", "resolved"})
BLOCKING_STATES = frozenset({"error", "cancelled"})
SUCCESSES = frozenset({"finished", "warning"})
FAILURES = frozenset({"error", "timeout", "lost"})

CHIPS: dict[str, tuple[TaskState, ...]] = {
    "error": ("error",),
    "running": ("running",),
    "success": ("finished", "warning", "skipped"),
    "manual": ("held", "resolved", "cancelled"),
    "waiting": ("waiting",),
}

URGENCY = ("error", "running", "held", "cancelled", "warning", "waiting", "resolved", "finished", "skipped")

STATE_AFTER: dict[Outcome | None, TaskState] = {
    None: "running",
    "finished": "finished",
    "warning": "warning",
    "error": "error",
    "timeout": "error",
    "lost": "error",
    "cancelled": "cancelled",
}

DEFAULT_RETRY_LIMIT = 3


@dataclass(slots=True)
class End:
    """How an attempt that this console ran has ended."""

    token: str
    outcome: Outcome
    finished_at: dt.datetime
    started_at: dt.datetime | None = None  # where it began later than it was handed out
    message: str | None = None
    output: str | None = None
    backoff_seconds: int | None = None
    final: bool = False  # it is not tried again unasked
