"""What an import did, or would do."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from monitor.lib.refusals import Refusal
from monitor.lib.wording import count, listing, plain
from monitor.models import Run
from monitor.sources.context import TablePreview

Status = Literal["conflict", "replaced", "added", "new", "unchanged"]
STATUSES: tuple[Status, ...] = get_args(Status)
IN_WORDS = {"conflict": "in conflict", "added": "added to"}
MOST_SHOWN, MOST_DIFFERENCES = 200, 10


@dataclass(frozen=True, slots=True)
class Remark:
    file: str
    text: str


@dataclass(slots=True)
class ImportedRun:
    id: int | None  # null for a new one that was not stored
    namespace: str
    scenario: str
    key: str
    created: bool
    status: Status
    differences: list[str]  # from what was stored

    @property
    def status_in_words(self) -> str:
        return IN_WORDS.get(self.status, self.status)

    def __str__(self) -> str:
        return f"{'' if self.namespace == 'default' else f'{self.namespace}:'}{self.scenario}/{self.key}"


@dataclass(slots=True)
class Report:
    id: int | None = None  # of the import, if it has changed anything
    runs: list[ImportedRun] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    passed_over: list[Remark] = field(default_factory=list)
    tables: list[TablePreview] = field(default_factory=list)
    # Of a preview, as they would be stored.
    shown: list[tuple[ImportedRun, Run]] = field(default_factory=list)

    @property
    def counts(self) -> dict[Status, int]:
        found = Counter(run.status for run in self.runs)
        return {status: found[status] for status in STATUSES if found[status]}

    @property
    def summary(self) -> str:
        runs = count(len(self.runs), "run")
        if len(self.counts) == 1:
            return f"{runs}, {'all ' * (len(self.runs) > 1)}{self.runs[0].status_in_words}"
        parts = [f"{number:,} {IN_WORDS.get(status, status)}" for status, number in self.counts.items()]
        return f"{runs}: {plain(listing(parts, len(parts)))}" if parts else runs

    def most_telling(self) -> list[ImportedRun]:
        return sorted(self.runs, key=lambda run: STATUSES.index(run.status))[:MOST_SHOWN]

    def as_json(self) -> dict[str, Any]:
        lists = "runs", "notes", "passed_over", "tables"
        return {"id": self.id, **{name: list(map(asdict, getattr(self, name))) for name in lists}}


class Conflict(Refusal):
    def __init__(self, report: Report) -> None:
        runs = [run for run in report.runs if run.status == "conflict"]
        lines = [f"  {run}: {difference}" for run in runs for difference in run.differences]
        if len(lines) > MOST_DIFFERENCES:
            lines[MOST_DIFFERENCES:] = [
                f"  and {len(lines) - MOST_DIFFERENCES:,} more, which --dry-run --json lists"
            ]
        opening = (
            f"{count(len(runs), 'run')} {'contradicts' if len(runs) == 1 else 'contradict'} what is stored:"
        )
        choices = (
            "--replace makes the file the whole truth for its runs, and --add keeps both."
            " If it is another pipeline, give it its own --scenario."
        )
        super().__init__("\n".join([opening, *lines, choices]))
        self.report = report
