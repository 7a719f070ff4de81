"""The links that an admin states, for sources that report none."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Q

from monitor.lib.refusals import Refusal, place, quote
from monitor.lib.topics import Topic
from monitor.models import Action, Scenario, ScenarioLink
from monitor.store import audit_log
from monitor.store.announcing import announce
from monitor.store.link_map import forget_link_map
from monitor.store.setting_deadlines import task_names

ADMIN = "admin"
STATED_KINDS = {
    "trigger": "It starts when the upstream ends",
    "wait": "It runs on its own schedule, and needs the upstream",
}
FIELDS = ("upstream_namespace", "upstream", "upstream_task", "namespace", "scenario", "task", "kind")


def checked_link(
    upstream: Scenario, scenario: Scenario, kind: str, upstream_task: str = "", task: str = ""
) -> ScenarioLink:
    """It is not saved yet."""
    if upstream == scenario:
        raise Refusal(f"{quote(str(scenario))} cannot be linked to itself; choose two different scenarios")
    if kind not in STATED_KINDS:
        raise Refusal(f"the kind should be trigger or wait, not {quote(kind)}")
    if kind == "trigger" and task:
        raise Refusal("a trigger starts a whole run, so leave the waiting task empty")
    return ScenarioLink(
        upstream_namespace=upstream.namespace,
        upstream=upstream.name,
        upstream_task=_task_of(upstream, upstream_task),
        namespace=scenario.namespace,
        scenario=scenario.name,
        task=_task_of(scenario, task),
        kind=kind,
        origin=ADMIN,
    )


def stated_alike(link: ScenarioLink) -> ScenarioLink | None:
    return ScenarioLink.objects.filter(origin=ADMIN, **{it: getattr(link, it) for it in FIELDS}).first()


@transaction.atomic
def save_link(link: ScenarioLink, who: str) -> None:
    before = list(ScenarioLink.objects.filter(id=link.id)) if link.id else []
    link.save()
    _changed(link, f"{'changed' if before else 'stated'} the link {link}", who, "", before)


@transaction.atomic
def remove_link(link: ScenarioLink, who: str, reason: str = "") -> Action:
    if link.origin != ADMIN:
        raise Refusal("only a link that an admin stated can be removed; the others follow their source")
    ScenarioLink.objects.filter(id=link.id).delete()
    return _changed(link, f"removed the link {link}", who, reason)


def _task_of(scenario: Scenario, typed: str) -> str:
    with place(str(scenario)):
        return next(iter(task_names(scenario.id, [typed])), "")


def _changed(
    link: ScenarioLink, text: str, who: str, reason: str, before: Collection[ScenarioLink] = ()
) -> Action:
    ends = Q()
    for it in (link, *before):
        ends |= Q(namespace=it.namespace, name=it.scenario) | Q(
            namespace=it.upstream_namespace, name=it.upstream
        )
    ids = {(it.namespace, it.name): it.id for it in Scenario.objects.filter(ends)}
    forget_link_map()
    announce([], ids.values(), [Topic.EVERYTHING])
    return audit_log.record(who, "link", text, ids.get((link.namespace, link.scenario)), reason=reason)
