"""A task instance's attempts and state. Its row may still show the times of an earlier try."""

from dataclasses import dataclass, field
from datetime import datetime

from monitor.documents.schema import AttemptDocument, WaitDocument
from monitor.documents.states import Outcome, TaskState
from monitor.sources.airflow.replies import Try

OUTCOMES: dict[str | None, Outcome] = {
    "success": "finished",
    "skipped": "finished",
    "failed": "error",
    "up_for_retry": "error",
}
SUSPENDED = ("deferred", "up_for_reschedule", "awaiting_input")
UNDER_WAY = ("running", "restarting", *SUSPENDED)
ON_ITS_WAY = ("scheduled", "queued")
STATES: dict[str | None, TaskState] = {
    "success": "finished",
    "failed": "error",
    "up_for_retry": "error",
    "skipped": "skipped",
    "removed": "skipped",
}


@dataclass(slots=True)
class Tries:
    """All that is known of one task instance."""

    row: Try
    listed: list[Try] = field(default_factory=list)  # by /tries
    first_pokes: dict[int, datetime | None] = field(default_factory=dict)  # of a sensor, by try
    waits: dict[int, WaitDocument] = field(default_factory=dict)  # by try
    errors: dict[int, str] = field(default_factory=dict)  # by try, from its log
    seen_failed: set[int] = field(default_factory=set)  # /tries calls one that was retried failed too

    def move_on(self, row: Try) -> None:
        """A try that we saw end need not be asked for."""
        if self.row.state in ("success", "failed", "up_for_retry") and self.row.try_number:
            self.listed = [it for it in self.listed if it.try_number != self.row.try_number] + [self.row]
        if self.row.state == "failed":
            self.seen_failed.add(self.row.try_number)
        self.row = row

    @property
    def lacks_a_try(self) -> bool:
        described = self.row.state in (*UNDER_WAY, *ON_ITS_WAY, "success", "failed", "up_for_retry")
        ended = {it.try_number for it in self.listed if it.state in OUTCOMES}
        return not ended.issuperset(range(1, self.row.try_number + 1 - described))

    def made(self) -> list[Try]:
        """A try that Airflow lists twice was cleared, and its first entry is what happened."""
        row, found = self.row, dict[int, Try]()
        for it in self.listed:
            if it.try_number and it.state in (*OUTCOMES, *UNDER_WAY) and _began(it):
                known = found.get(it.try_number)
                if known is None or (known.state == "skipped" and it.state != "skipped"):
                    found[it.try_number] = it
        earlier_starts = {it.start_date for number, it in found.items() if number < row.try_number}
        own_start = row.start_date not in earlier_starts
        if row.state in ON_ITS_WAY:
            found.pop(row.try_number, None)
            if row.start_date and own_start:  # it resumes, after a poke or a deferral
                found[row.try_number] = row
        elif row.state == "skipped":
            if row.try_number and _began(row):
                found.setdefault(row.try_number, row)
        elif row.try_number and row.state in (*OUTCOMES, *UNDER_WAY):
            found[row.try_number] = row if own_start else row.model_copy(update={"start_date": None})
        return [found[number] for number in sorted(found) if number <= row.try_number]

    def cleared_after(self, made: list[Try]) -> list[str]:
        """The failed tries that only a clear got past. Each has the `max_tries` of its own time."""
        return [
            str(it.try_number)
            for it in made[:-1]
            if it.state == "failed" and (it.try_number > it.max_tries or it.try_number in self.seen_failed)
        ]

    def resumed(self, it: Try) -> bool:
        """It gave up its slot in between, so its queue times are those of its return."""
        start, again = self._start(it), it.scheduled_when or it.queued_when
        return it.state in SUSPENDED or bool(start and again and again > start)

    def attempt(self, it: Try) -> AttemptDocument:
        attempt: AttemptDocument = {"id": str(it.try_number)}
        if start := self._start(it):
            attempt["started_at"] = start
        if it.queued_when and not self.resumed(it) and (start is None or it.queued_when <= start):
            attempt["queued_at"] = it.queued_when
        if it.try_number in self.waits:
            attempt["waits"] = [self.waits[it.try_number]]
        superseded = it.try_number < self.row.try_number or self.row.state is None
        if outcome := OUTCOMES.get(it.state, "cancelled" if superseded else None):
            attempt["outcome"] = outcome
            if outcome == "error" and it.try_number in self.errors:
                attempt["message"] = self.errors[it.try_number]
            if it.end_date:
                attempt["finished_at"] = max(it.end_date, start or it.end_date)
        return attempt

    def state(self, attempts: list[AttemptDocument]) -> TaskState:
        row = self.row
        if row.state == "success" and not row.try_number and row.operator != "EmptyOperator":
            return "resolved"  # marked by hand, without running
        open_attempt = bool(attempts) and "outcome" not in attempts[-1]
        return STATES.get(row.state) or ("running" if open_attempt or row.state in UNDER_WAY else "waiting")

    def _start(self, it: Try) -> datetime | None:
        return min(filter(None, [self.first_pokes.get(it.try_number), it.start_date]), default=None)


def _began(it: Try) -> bool:
    return it.state != "skipped" or it.queued_when is not None
