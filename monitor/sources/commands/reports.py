"""A job's report, which tells all that is known of it. Taking one costs the same whatever its run."""

import json
import signal
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from monitor.documents.schema import DEFAULT_NAMESPACE, Container, Count, Label, ShortName
from monitor.documents.states import Outcome
from monitor.documents.validation import in_our_years
from monitor.lib.postgres import fetch_prepared
from monitor.lib.refusals import Refusal, quote
from monitor.lib.topics import SERVICES, Topic, publish
from monitor.sources.dbt.artifacts import Time
from monitor.sources.dbt.watched import End
from monitor.sources.json_values import OR_NONE, read_json
from monitor.sources.logs import error_text, find_error

LONGEST_OUTPUT = 100_000  # characters, from its end
NOT_NEWS = {"number", "at", "output", "manifest"}
SIGNALS = {it.value: it.name for it in signal.Signals}
LOST = {
    "exec": "`tasker exec` and its command were killed. What the command had started may still be running.",
    "ping": "It started again before it had reported its end. If its runs may overlap, give each a ?key=.",
}
# A job that was given up as lost is no longer open, so its next report is news.
KEEP = """
INSERT INTO monitor_job AS j (
    id, way, namespace, scenario, task, "after", started_at, number, report, manifest, output, reported_at,
    is_open, heard_at, is_pending
) VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, clock_timestamp(), true)
ON CONFLICT (id) DO UPDATE SET
    number = excluded.number, report = excluded.report, output = excluded.output, is_open = excluded.is_open,
    manifest = coalesce(nullif(excluded.manifest, ''), j.manifest), reported_at = excluded.reported_at,
    heard_at = excluded.heard_at, is_pending = j.is_pending OR j.report <> excluded.report OR NOT j.is_open
WHERE excluded.number > j.number AND (j.namespace, j.scenario) = (excluded.namespace, excluded.scenario)
RETURNING is_pending
"""


def _storable(text: object) -> object:
    """A command line is bytes, and PostgreSQL's text holds neither NUL nor half a surrogate pair."""
    if not isinstance(text, str):
        return text
    return text[-LONGEST_OUTPUT:].replace("\x00", "␀").encode(errors="replace").decode()


Storable = BeforeValidator(_storable)


Moment = Annotated[Time, AfterValidator(in_our_years)]


class Report(BaseModel):
    """A wrapper on a worker may be older or newer than we are, so unknown fields are ignored."""

    id: ShortName
    number: Count
    at: Moment
    way: Literal["exec", "ping"] = "exec"
    namespace: Annotated[ShortName, Storable] = DEFAULT_NAMESPACE
    scenario: Annotated[ShortName | None, Storable] = None
    task: Annotated[ShortName | None, Storable] = None
    key: Annotated[ShortName | None, Storable] = None
    after: Annotated[list[Annotated[ShortName, Storable]], Field(max_length=1000)] = []
    host: Annotated[Label | None, OR_NONE] = None
    inside: Annotated[Container | None, OR_NONE] = None
    outer_job: Annotated[ShortName | None, OR_NONE] = None
    started_at: Moment | None = None
    finished_at: Moment | None = None
    exit_status: int | None = None  # or minus a signal's number
    failed: bool = False  # where no status is known
    interrupted: bool = False
    lost: bool = False
    is_scoped: bool = False  # its token is for its scenario alone
    output: Annotated[str, Storable] = ""
    dbt: dict[str, Any] | None = None
    manifest: dict[str, Any] | None = None

    @property
    def began(self) -> datetime:
        return self.started_at or self.finished_at or self.at

    def end(self) -> End | None:
        if self.finished_at is None:
            return None
        at, status = max(self.finished_at, self.began), self.exit_status or 0
        if self.lost:
            return End(at, "lost", LOST[self.way])
        if not (status or self.failed):
            return End(at, "finished", None)
        # Someone pressed Ctrl-C. A SIGTERM is more often a timeout, which must not pass in silence.
        outcome: Outcome = "cancelled" if self.interrupted or status == -signal.SIGINT else "error"
        if status < 0:
            return End(at, outcome, f"It was stopped by {SIGNALS.get(-status, f'signal {-status}')}.")
        cause, lines = f"exit status {status}" if status else "it reported a failure", self.output.split("\n")
        if (line := find_error(lines)) is None:
            return End(at, outcome, cause)
        return End(at, outcome, f"{error_text(lines, line)}\n({cause})")


def read_report(data: bytes) -> Report:
    try:
        report = Report.model_validate(next(read_json(data))[1])
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"])) or "it"
        raise Refusal(f"not a report of `tasker exec`: {field}: {problem['msg'].lower()}") from None
    if report.dbt is None and not (report.scenario and report.task):
        raise Refusal(f"the report {quote(report.id)} names no scenario and task")
    return report


def keep(report: Report) -> bool:
    """Tells whether its run has something to take in. One that is older than the stored one is ignored."""
    news = {name: it for name, it in report if name not in NOT_NEWS}
    found = fetch_prepared(
        KEEP,
        [
            report.id,
            report.way if report.dbt is None else "dbt",
            report.namespace,
            report.scenario or "",
            *(report.task or "", report.after, report.began, report.number, _as_json(news)),
            *(_as_json(report.manifest) if report.manifest else "", report.output, report.at),
            report.finished_at is None,
        ],
    )
    return bool(found and found[0][0])


def take(report: Report) -> None:
    if keep(report):
        publish(Topic.REPORTS, channel=SERVICES)


def _as_json(value: object) -> str:
    return json.dumps(value, default=datetime.isoformat, separators=(",", ":"))
