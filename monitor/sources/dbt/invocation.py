"""What one of the ways in knows of a dbt invocation. All take the shape of dbt's own artifacts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.documents.schema import Container
from monitor.documents.states import Outcome
from monitor.sources.dbt.artifacts import Manifest, Result, RunResults, Timing
from monitor.sources.dbt.naming import with_selection
from monitor.sources.dbt.traits import BY_ITSELF

# Statuses beside dbt's: it is selected and has yet to start; it runs; dbt stopped with no word of it.
PENDING, RUNNING, UNREPORTED = "pending", "running", "unreported"
OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("success", "pass", "no-op", "reused"), "finished"),
    **dict.fromkeys(("error", "fail", "runtime error", "partial success"), "error"),
    "warn": "warning",
    "cancelled": "cancelled",
    "lost": "lost",
}


@dataclass(frozen=True, slots=True)
class Invocation:
    results: RunResults
    manifest: Manifest | None
    unreported: Sequence[str] = ()
    is_final: bool = True  # it has the results that dbt wrote
    is_running: bool = False
    system: str = BY_ITSELF
    caveat: str = ""
    inside: Container | None = None
    owners: Sequence[str] = ()  # beside those of its nodes
    retries: RunResults | None = None  # the invocation that it takes up, where that is known

    @property
    def id(self) -> str:
        return self.results.invocation_id

    @property
    def observed_at(self) -> datetime:
        """Any other account counts as older than dbt's own, whenever it comes."""
        return self.results.metadata.generated_at if self.is_final else self.results.started_at


def result_of(
    name: str, status: str, start: datetime | None, end: datetime | None, message: str | None = None
) -> Result:
    timing = Timing(started_at=start, completed_at=max(start, end) if start and end else end)
    return Result(unique_id=name, status=status, timing=[timing], message=message)


def has_failed(result: Result) -> bool:
    return OUTCOMES.get(result.status) in ("error", "lost")


def itself(results: RunResults) -> str:
    """The name of the task that holds a failure which is no node's."""
    return with_selection(f"dbt {results.command}", results)


def is_itself(name: str) -> bool:
    return name.startswith("dbt ")
