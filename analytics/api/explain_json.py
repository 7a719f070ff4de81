"""The public JSON form of an explanation. The types are also its OpenAPI schema."""

from datetime import datetime

from typing_extensions import TypedDict

from analytics.advice.report import Advice
from analytics.api.links_json import HitJson, LinkJson, RunJson, impact_json, links_json, run_json
from analytics.explaining.best_advice import ForCards, key_of
from analytics.explaining.explanation import Explanation, looking_ahead
from analytics.explaining.findings import load_note
from analytics.links.impact import Impact
from analytics.links.impact_text import unexamined_text
from analytics.milestones.card import Card
from analytics.milestones.outlook import Outlook
from monitor.analysis.critical import CriticalPath, Link, describe
from monitor.analysis.reasons import Reason
from monitor.analysis.snapshot import Snapshot
from monitor.documents.schema import WaitReason
from monitor.documents.states import MilestoneStatus, RunState
from monitor.documents.values import iso
from monitor.lib.wording import plain

MOST_HOLDERS = 10


class RunFigures(TypedDict):
    id: int
    namespace: str
    scenario: str
    key: str
    state: RunState
    stale: bool
    started_at: str | None
    finished_at: str | None
    task_count: int
    try_count: int
    duration: float
    processing_time: float
    busy_time: float


class WaitPart(TypedDict):
    reason: WaitReason
    seconds: float
    inferred: bool
    text: str
    tasks: list[str]
    freed_by: str | None


class PathTask(TypedDict):
    name: str
    label: str
    wait: float
    retry: float
    work: float
    gain: float
    predicted: bool
    reasons: list[WaitPart]


class PathJson(TypedDict):
    target: str
    duration: float
    limit_bound: bool
    tasks: list[PathTask]


class FullPathTask(PathTask, RunJson):
    pass


class FullPathJson(TypedDict):
    target: str
    started_at: str  # of the first run on it
    duration: float
    limit_bound: bool
    tasks: list[FullPathTask]


class LimitJson(TypedDict):
    scope: str
    name: str | None
    lever: str
    value: float
    inferred: bool


FindingJson = TypedDict("FindingJson", {"kind": str, "from": str, "to": str, "text": str})


class Parallelism(TypedDict):
    peak: int
    average: float
    limits: list[LimitJson]
    findings: list[FindingJson]
    overload_note: str


class MilestoneJson(TypedDict):
    name: str
    status: MilestoneStatus
    text: str
    deadline: str | None
    delivery: int | None
    reference_finish: str | None
    estimated_finish: str | None
    earliest: str | None
    latest: str | None
    miss_probability: float | None
    actual_progress: float
    reference_progress: float | None
    blocker: str | None  # of a linked run, RUN/TASK
    latest_start: str | None
    fell_behind_at: str | None
    fell_behind_during: str | None
    reference_runs: int
    notes: list[str]
    backtest: str | None
    advice: str | None


class EstimateJson(TypedDict):
    start: str | None  # null once it has started
    finish: str


class ExplanationJson(TypedDict):
    run: RunFigures
    diagnosis: list[str]
    critical_path: PathJson | None
    critical_path_note: str | None
    full_path: FullPathJson | None
    links: list[LinkJson]
    impact: list[HitJson]
    impact_note: str | None
    slack: dict[str, float]
    parallelism: Parallelism
    milestones: list[MilestoneJson]
    estimates: dict[str, EstimateJson]


def as_json(explanation: Explanation, outlook: Outlook, advice: ForCards, impact: Impact) -> ExplanationJson:
    explanation = looking_ahead(explanation, outlook.prediction)
    path = explanation.path
    return {
        "run": _run(explanation),
        "diagnosis": [plain(sentence) for sentence in explanation.diagnosis],
        "critical_path": _path(explanation.run, path) if path else None,
        "critical_path_note": plain(explanation.path_note) or None,
        "full_path": _full_path(explanation),
        "links": links_json(explanation.chain),
        "impact": impact_json(impact),
        "impact_note": unexamined_text(impact) or None,
        "slack": {name: _seconds(slack) for name, slack in sorted(path.slack.items())} if path else {},
        "parallelism": _parallelism(explanation),
        "milestones": [
            milestone_json(it, advice.get(key_of(explanation.stored.row, it))) for it in outlook.cards
        ],
        "estimates": _estimates(explanation.run, outlook),
    }


def milestone_json(card: Card, advice: Advice | None) -> MilestoneJson:
    return {
        "name": card.name,
        "status": card.status,
        "text": card.text,
        "deadline": _optional(card.deadline),
        "delivery": card.delivery_id,
        "reference_finish": _optional(card.reference_finish),
        "estimated_finish": _optional(card.estimated_finish),
        "earliest": _optional(card.earliest),
        "latest": _optional(card.latest),
        "miss_probability": card.miss_probability,
        "actual_progress": card.actual_progress,
        "reference_progress": card.reference_progress,
        "blocker": card.blocker.name if card.blocker else None,
        "latest_start": _optional(card.latest_start),
        "fell_behind_at": _optional(card.fell_behind_at),
        "fell_behind_during": card.fell_behind_during.name if card.fell_behind_during else None,
        "reference_runs": card.reference_runs,
        "notes": card.notes,
        "backtest": card.backtest,
        "advice": plain(advice.sentence) if advice else None,
    }


def _estimates(run: Snapshot, outlook: Outlook) -> dict[str, EstimateJson]:
    found: dict[str, EstimateJson] = {}
    if prediction := outlook.prediction:
        for name in prediction.estimates:
            if times := prediction.estimate(name, outlook.as_of):
                running = name in run.tasks and run.tasks[name].state == "running"
                found[name] = {"start": None if running else iso(times[0]), "finish": iso(times[1])}
    return found


def _run(explanation: Explanation) -> RunFigures:
    run, row, counted = explanation.run, explanation.stored.row, explanation.figures
    return {
        "id": row.id,
        "namespace": row.scenario.namespace,
        "scenario": row.scenario.name,
        "key": row.key,
        "state": run.details["state"],
        "stale": row.stale and not explanation.at,
        "started_at": _time(run, 0) if "started_at" in run.details else None,
        "finished_at": _time(run, run.duration) if "finished_at" in run.details and not run.active else None,
        "task_count": counted.task_count,
        "try_count": counted.try_count,
        "duration": _seconds(run.duration),
        "processing_time": counted.processing_time,
        "busy_time": counted.busy_time,
    }


def _path(run: Snapshot, path: CriticalPath) -> PathJson:
    return {
        "target": path.target.name,
        "duration": _seconds(path.length),
        "limit_bound": path.limit_bound,
        "tasks": [_path_task(run, link, path.is_predicted(link)) for link in path.links],
    }


def _full_path(explanation: Explanation) -> FullPathJson | None:
    full, run = explanation.full_path, explanation.run
    if (path := full or explanation.path) is None:
        return None
    rows = [it.stored.row for it in full.members] if full else [explanation.stored.row] * len(path.links)
    named = full.chain.as_one if full else run
    tasks: list[FullPathTask] = [
        {
            **_path_task(named, link, path.is_predicted(link)),
            "name": link.step.counted.task.name,
            "label": link.step.counted.task.title.label,
            **run_json(row),
        }
        for row, link in zip(rows, path.links, strict=True)
    ]
    return {
        "target": path.target.name,
        "started_at": iso(full.origin if full else run.origin),
        "duration": _seconds(path.length),
        "limit_bound": path.limit_bound,
        "tasks": tasks,
    }


def _path_task(run: Snapshot, link: Link, predicted: bool) -> PathTask:
    return {
        "name": link.step.task.name,
        "label": link.step.task.title.label,
        "wait": _seconds(link.step.wait),
        "retry": _seconds(link.step.retry),
        "work": _seconds(link.step.work),
        "gain": _seconds(link.gain),
        "predicted": predicted,
        "reasons": [_wait_part(run, reason) for reason in link.reasons],
    }


def _wait_part(run: Snapshot, reason: Reason) -> WaitPart:
    return {
        "reason": reason.kind,
        "seconds": _seconds(reason.seconds),
        "inferred": reason.inferred,
        "text": plain(describe(run, reason)),
        "tasks": sorted(reason.holders, key=lambda name: (-reason.holders[name], name))[:MOST_HOLDERS],
        "freed_by": reason.freed_by,
    }


def _parallelism(explanation: Explanation) -> Parallelism:
    run = explanation.run
    return {
        "peak": round(explanation.scheduling.running.peak),
        "average": round(explanation.average, 4),
        "limits": [
            {
                "scope": it.scope,
                "name": it.name or None,
                "lever": it.lever,
                "value": it.value,
                "inferred": it.inferred,
            }
            for it in explanation.scheduling.limits
        ],
        "findings": [
            {
                "kind": it.kind,
                "from": _time(run, it.spans[0][0]),
                "to": _time(run, it.spans[-1][1]),
                "text": plain(it.text),
            }
            for it in explanation.findings
        ],
        "overload_note": load_note(explanation.load),
    }


def _seconds(value: float) -> float:
    return round(float(value), 6) + 0.0  # adding zero turns -0.0 into 0.0


def _time(run: Snapshot, offset: float) -> str:
    return iso(run.moment(offset))


def _optional(moment: datetime | None) -> str | None:
    return iso(moment) if moment else None
