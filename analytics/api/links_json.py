"""The public JSON form of a run's links and of its impact."""

from typing_extensions import TypedDict

from analytics.links.chain import Chain, Member
from analytics.links.impact import Impact
from analytics.links.impact_text import hit_text
from monitor.documents.references import Kind
from monitor.documents.values import iso
from monitor.models import Run


class RunJson(TypedDict):
    namespace: str
    scenario: str
    key: str | None  # null, like `run`, for a run that has yet to start
    run: int | None


class LinkEnd(RunJson):
    task: str | None


class LinkJson(TypedDict):
    kind: Kind
    upstream: LinkEnd  # of "inside", the contained run
    downstream: LinkEnd
    inferred: bool


class HitJson(RunJson):
    owners: list[str]
    milestone: str | None
    delivery: int | None
    deadline: str | None
    fix_by: str | None
    text: str


def links_json(chain: Chain | None) -> list[LinkJson]:
    if chain is None:
        return []
    return [
        {
            "kind": it.kind,
            "upstream": _end(chain.members[it.above], it.above_task),
            "downstream": _end(chain.members[it.below], it.task),
            "inferred": it.is_inferred,
        }
        for it in chain.ties
    ]


def impact_json(impact: Impact) -> list[HitJson]:
    return [
        {
            "namespace": it.scenario.namespace,
            "scenario": it.scenario.name,
            "key": it.run.key if it.run else None,
            "run": it.run.id if it.run else None,
            "owners": it.scenario.owners,
            "milestone": it.delivery.milestone if it.delivery else None,
            "delivery": it.delivery.id if it.delivery else None,
            "deadline": iso(it.delivery.deadline) if it.delivery else None,
            "fix_by": iso(it.fix_by) if it.fix_by else None,
            "text": hit_text(it, impact.has_failed, lambda moment: iso(moment.replace(microsecond=0))),
        }
        for it in impact.hits
    ]


def run_json(row: Run) -> RunJson:
    return {
        "namespace": row.scenario.namespace,
        "scenario": row.scenario.name,
        "key": row.key if row.id else None,
        "run": row.id or None,
    }


def _end(member: Member, task: str) -> LinkEnd:
    return {**run_json(member.stored.row), "task": task or None}
