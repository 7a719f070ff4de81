"""The public JSON of what-if, advice and comparison. The types are also their OpenAPI schemas."""

from dataclasses import replace
from datetime import datetime

from django.urls import reverse
from typing_extensions import TypedDict

from analytics.advice.report import Advice, Edit, Lever, Report, Setting
from analytics.compare.causes import TaskDifference
from analytics.compare.comparing import Comparison
from analytics.compare.effects import Effect, Timed, Verdict
from analytics.whatif.answer import MilestoneTimes, WhatIf
from monitor.analysis.critical import CriticalPath
from monitor.analysis.path import PathEnd
from monitor.analysis.spans import Curve
from monitor.lib.wording import plain


class TaskTimes(TypedDict):
    start: float
    finish: float


class CurveJson(TypedDict):
    times: list[float]
    running: list[float]


class WhatIfJson(TypedDict):
    actual: float
    replayed: float
    predicted: float
    saves: float
    error: float
    text: str
    notes: list[str]
    milestones: list[MilestoneTimes]
    critical_path: list[str]
    full_path: list[str]  # a linked run's tasks are written RUN/TASK
    parallelism: CurveJson
    tasks: dict[str, TaskTimes]


class AdviceJson(TypedDict):
    lever: Lever
    subject: str
    value: float | str
    saves: float
    saves_here: float  # the same
    saves_usually: float | None
    text: str
    evidence: str
    page: str
    edit: Edit | None
    along_with: list[Setting]


class ReportJson(TypedDict):
    failure: str | None
    advice: list[AdviceJson]
    no_help: list[str]
    notes: list[str]
    runs: int


class CauseJson(TypedDict):
    cause: str
    seconds: float
    tasks: list[str]
    text: str


class TimedJson(TypedDict):
    id: int
    key: str
    started_at: datetime
    seconds: float


class EffectJson(TypedDict):
    changes: list[str]
    before: list[TimedJson]
    after: list[TimedJson]
    predicted: float | None
    measured: float
    verdict: Verdict
    text: str


class ComparisonJson(TypedDict):
    run: int
    other: int | None  # null against the reference
    seconds: float
    other_seconds: float
    difference: float
    text: str
    causes: list[CauseJson]
    tasks: list[TaskDifference]
    settings: list[str]
    graph: list[str]
    notes: list[str]
    before_and_after: EffectJson | None


def what_if_json(it: WhatIf) -> WhatIfJson:
    path = [step.task.name for step in it.steps]
    return {
        "actual": round(it.actual, 6),
        "replayed": round(it.replayed, 6),
        "predicted": round(it.predicted, 6),
        "saves": round(it.saves, 6),
        "error": round(it.error, 6),
        "text": plain(it.headline),
        "notes": it.notes(),
        "milestones": it.milestones(),
        "critical_path": path,
        "full_path": _names(it.full_paths[1]) if it.full_paths else path,
        "parallelism": _curve(it.running),
        "tasks": {
            name: {"start": round(nodes[0].start, 6), "finish": round(nodes[-1].end, 6)}
            for name, nodes in it.graph.of_task.items()
        },
    }


def report_json(report: Report, run_id: int) -> ReportJson:
    return {
        "failure": plain(report.failure) or None,
        "advice": [_advice(it, run_id) for it in report.advice],
        "no_help": list(map(plain, report.no_help)),
        "notes": report.notes,
        "runs": report.runs,
    }


def comparison_json(it: Comparison) -> ComparisonJson:
    return {
        "run": it.stored.row.id,
        "other": None if it.reference_runs else it.other.row.id,
        "seconds": round(it.seconds, 6),
        "other_seconds": round(it.other_seconds, 6),
        "difference": round(it.difference, 6),
        "text": plain(it.headline),
        "causes": [
            {
                "cause": one.cause,
                "seconds": round(one.seconds, 6),
                "tasks": one.tasks,
                "text": plain(one.text),
            }
            for one in it.causes
        ],
        "tasks": it.tasks,
        "settings": [plain(one.text) for one in it.settings],
        "graph": list(map(plain, it.graph)),
        "notes": it.notes,
        "before_and_after": _effect(it.effect) if it.effect else None,
    }


def _advice(it: Advice, run_id: int) -> AdviceJson:
    return {
        "lever": it.lever,
        "subject": it.subject,
        "value": _whole(it.value),
        "saves": it.saves,
        "saves_here": it.saves,
        "saves_usually": it.saves_usually,
        "text": plain(it.sentence),
        "evidence": plain(it.evidence),
        "page": f"{reverse('whatif', args=[run_id])}?{it.query}",
        "edit": it.edit,
        "along_with": [replace(one, value=_whole(one.value)) for one in it.along_with],
    }


def _whole(value: float | str) -> float | str:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _effect(it: Effect) -> EffectJson:
    def timed(runs: list[Timed]) -> list[TimedJson]:
        return [
            {"id": run.id, "key": run.key, "started_at": run.started_at, "seconds": took}
            for run, took in runs
        ]

    return {
        "changes": [plain(one.text) for one in it.differences],
        "before": timed(it.before),
        "after": timed(it.after),
        "predicted": it.predicted,
        "measured": it.measured,
        "verdict": it.verdict,
        "text": it.text,
    }


def _names(path: CriticalPath | PathEnd) -> list[str]:
    return [link.step.task.name for link in path.links] if isinstance(path, CriticalPath) else []


def _curve(curve: Curve) -> CurveJson:
    return {"times": [round(it, 6) for it in curve.times], "running": curve.values}
