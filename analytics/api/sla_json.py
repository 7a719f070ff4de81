"""The public JSON of deliveries and of the SLA report. The types are also their OpenAPI schemas."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from analytics.deliveries.reading import notes_on
from analytics.models import Delivery
from analytics.sla.report import Counts, Report
from monitor.documents.states import MilestoneStatus


@dataclass(frozen=True, slots=True)
class NoteJson:
    at: dt.datetime
    who: str
    text: str


@dataclass(frozen=True, slots=True)
class DeliveryJson:
    id: int
    namespace: str
    scenario: str
    milestone: str
    date: dt.date
    deadline: dt.datetime
    timezone: str
    status: MilestoneStatus
    planned_at: dt.datetime
    reached_at: dt.datetime | None
    margin: float | None
    run: int | None
    cause: str | None
    cause_kind: Literal["late_start", "upstream", "failure", "waiting", "slower_work"] | None
    excused_by: str | None
    excuse: str | None
    corrected_at: dt.datetime | None
    notes: list[NoteJson]


class CountsJson(TypedDict):
    attainment: float | None
    target: float
    met: int
    missed: int
    excused: int
    open: int


class MilestoneCounts(CountsJson):
    namespace: str
    scenario: str
    milestone: str


class TeamCounts(CountsJson):
    owner: str | None


Days = TypedDict("Days", {"from": dt.date, "to": dt.date})


class SlaJson(Days, CountsJson):
    text: str
    milestones: list[MilestoneCounts]
    teams: list[TeamCounts]
    causes: dict[str, int]
    misses: list[DeliveryJson]


def deliveries_json(deliveries: Sequence[Delivery]) -> list[DeliveryJson]:
    notes = notes_on(deliveries)
    rows: list[Any] = list(deliveries)
    return [
        DeliveryJson(
            it.id,
            it.scenario.namespace,
            it.scenario.name,
            it.milestone,
            it.date,
            it.deadline,
            it.timezone,
            *(it.status, it.planned_at, it.reached_at, it.margin, it.run_id, it.cause, it.cause_kind),
            excused_by=it.excused_by or None,
            excuse=it.excuse or None,
            corrected_at=it.corrected_at,
            notes=[NoteJson(*note) for note in notes[it.id]],
        )
        for it in rows
    ]


def sla_json(report: Report) -> Any:
    found: SlaJson = {
        "from": report.period.first,
        "to": report.period.last,
        "text": f"{report.headline} {report.verdict}".strip(),
        **_counts(report.total),
        "milestones": [
            {
                "namespace": it.scenario.namespace,
                "scenario": it.scenario.name,
                "milestone": it.milestone,
                **_counts(it.counts),
            }
            for it in report.milestones
        ],
        "teams": [{"owner": owner or None, **_counts(it)} for owner, it in report.teams],
        "causes": dict(report.causes),
        "misses": deliveries_json(list(report.misses)),
    }
    return to_jsonable_python(found)


def _counts(it: Counts) -> CountsJson:
    return {
        "attainment": it.attainment,
        "target": it.target,
        "met": it.met,
        "missed": it.missed,
        "excused": it.excused,
        "open": it.open,
    }
