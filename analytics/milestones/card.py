"""A milestone's card, as it is stored and shown."""

from dataclasses import dataclass, field
from datetime import datetime

from monitor.documents.states import BLOCKING_STATES, MilestoneStatus, TaskState
from monitor.lib.wording import duration

SHORT_RUN_SECONDS = 1200  # its times are given with their seconds
NOTABLE_OVERRUN = 1.5
DEFAULT_MILESTONE = "Run complete"


@dataclass(frozen=True, slots=True)
class TaskRef:
    id: int | None  # None for a task that is not stored yet
    name: str
    label: str
    state: TaskState
    run_id: int | None = None  # where it is of another run; 0 for one that has yet to come


@dataclass(slots=True)
class Card:
    name: str
    status: MilestoneStatus = "waiting"
    text: str = ""
    deadline: datetime | None = None
    delivery_id: int | None = None
    expected_at: datetime | None = None  # of a run that is absent
    reference_finish: datetime | None = None
    estimated_finish: datetime | None = None  # the real one, once it is reached
    earliest: datetime | None = None
    latest: datetime | None = None
    miss_probability: float | None = None
    latest_start: datetime | None = None  # of a run that has not started
    actual_progress: float = 0
    reference_progress: float | None = None
    reference_runs: int = 0
    reached: bool = False
    blocker: TaskRef | None = None
    cause: str = ""  # the trouble of the run above it that it waits for
    started_late: float | None = None
    fell_behind_at: datetime | None = None
    fell_behind_during: TaskRef | None = None
    notes: list[str] = field(default_factory=list)
    backtest: str | None = None
    # For drawing: each point is a share of the time axis, and a share of the work.
    actual_curve: list[tuple[float, float]] = field(default_factory=list)
    reference_curve: list[tuple[float, float]] = field(default_factory=list)
    span: float = 0  # the seconds of that axis
    behind_mark: list[tuple[float, float]] = field(default_factory=list)
    deadline_mark: float | None = None

    @property
    def title(self) -> str:
        """Its status in words. With no deadline, there is nothing to meet."""
        plain_words = {"met": "Done", "on_track": "Running", "missed": "Not reached"}
        if self.status == "waiting":
            return "Not started" if self.text.startswith("Not started") else "No estimate"
        return (not self.deadline and plain_words.get(self.status)) or self.status.replace(
            "_", " "
        ).capitalize()

    @property
    def is_late(self) -> bool:
        return bool(self.deadline and self.estimated_finish and self.estimated_finish > self.deadline)

    @property
    def is_under_way(self) -> bool:
        """It was made while its run was still working towards it."""
        is_worked_on = bool(self.blocker and self.blocker.state == "running")
        return not self.reached and (is_worked_on or self.estimated_finish is not None)

    def keep_only_a_failed_blocker(self) -> None:
        self.blocker = self.blocker if self.blocker and self.blocker.state in BLOCKING_STATES else None

    def withdraw_estimate(self) -> None:
        """With all that follows from it."""
        self.reached, self.miss_probability = False, None
        self.estimated_finish = self.earliest = self.latest = self.latest_start = None


def chance_text(chance: float) -> str:
    """A few dozen simulated runs do not justify more."""
    return "under 5%" if chance < 0.05 else "over 95%" if chance > 0.95 else f"{chance:.0%}"


def margin_text(spare: float) -> str:
    return f"{duration(abs(spare))} {'after' if spare < 0 else 'before'} its deadline"


def roughly(seconds: float) -> str:
    """An estimate does not deserve its seconds."""
    return duration(round(seconds / 60) * 60 if seconds >= 90 else seconds)


def is_overrun(ran: float, typical: float) -> bool:
    return ran > NOTABLE_OVERRUN * typical + 10
