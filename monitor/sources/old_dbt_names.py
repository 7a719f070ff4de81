"""Joins what release 0.1.0 stored of `dbt-ol`, under its job names, to the dbt project's own runs."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import F, Max, Q, QuerySet

from monitor.documents.schema import RunDocument, TaskDocument
from monitor.documents.validation import validated
from monitor.models import Attempt, Expectation, LineageFact, Run, Scenario, ScenarioLink
from monitor.sources.dbt.graph import among, dbt_graph
from monitor.sources.dbt.naming import short_name
from monitor.sources.dbt.traits import BY_EVENTS, SOURCE_SYSTEMS
from monitor.sources.openlineage.dbt_facts import JOB_PREFIX, NODE_ID, PLAIN_NAME, names_of, of_plain_name
from monitor.sources.openlineage.traits import SOURCE_SYSTEM
from monitor.store.link_map import forget_link_map
from monitor.store.read import load_run
from monitor.store.removal import remove_runs
from monitor.store.setting_deadlines import as_set, set_deadlines
from monitor.store.teams import set_owners
from monitor.store.write import Receipt, store

STATEMENT = r"\.sql\.\d+( #\d+)?$"
BUILD_STEP = re.compile(r"\.build\.(run|test|snapshot)$")
SAME_END = timedelta(seconds=0.25)


@dataclass
class Joined:
    old: Scenario
    new: Scenario
    run_ids: dict[int, int] = field(default_factory=dict)  # the new one of each
    known: int = 0


def join_old_dbt_runs(who: str) -> tuple[list[Joined], int]:
    """In a transaction. Also gives how many scenarios of single statements it has removed."""
    old = Scenario.objects.filter(
        id__in=Run.objects.filter(source_system=SOURCE_SYSTEM).values("scenario_id")
    )
    statements = [it for it in old.filter(name__regex=f"^{NODE_ID.pattern}") if _holds_only_statements(it)]
    for scenario in statements:
        remove_runs(_old_runs(scenario))
    of_dbt = Q(name__startswith=JOB_PREFIX) | Q(
        named_tasks__name__regex=r"^model\.[^.]+\.[^.]+$|\.build\.run$"
    )
    newest = Run.objects.aggregate(id=Max("id"))["id"]
    found = [_join(it, who, newest) for it in old.filter(of_dbt).distinct().order_by("id") if _is_of_dbt(it)]
    return [it for it in found if it], len(statements)


def _old_runs(scenario: Scenario) -> QuerySet[Run]:
    return scenario.runs.filter(source_system=SOURCE_SYSTEM).order_by("listed_at")


def _holds_only_statements(scenario: Scenario) -> bool:
    return not scenario.named_tasks.exclude(name__regex=STATEMENT).exists()


def _is_of_dbt(scenario: Scenario) -> bool:
    """One that was given a name of its own shows it by all of its tasks."""
    names = scenario.named_tasks.values_list("name", flat=True)
    return scenario.name.startswith(JOB_PREFIX) or all(
        NODE_ID.fullmatch(it) or BUILD_STEP.search(it) for it in names
    )


def _new_names(scenario: Scenario) -> tuple[str, str]:
    """As its next events will have them."""
    facts = LineageFact.objects.filter(run_id__in=_old_runs(scenario).values("key"))
    outer = facts.exclude(key=F("run_id")).values_list("namespace", flat=True).first()
    namespace, name = names_of(scenario.namespace, scenario.name, outer)
    return scenario.namespace if facts.exclude(scope="").exists() else namespace, name


def _join(scenario: Scenario, who: str, newest: int) -> Joined | None:
    """`newest` is the id of the last run that was there before."""
    namespace, name = _new_names(scenario)
    run_ids, known, new = {}, 0, None
    for run in _old_runs(scenario):
        document = _renamed(load_run(run.id).document) | {"namespace": namespace, "scenario": name}
        if same := _same_invocation(document, newest):
            run_ids[run.id], known, new = same.id, known + 1, new or same.scenario
        else:
            receipt = _store(validated(document), run.source_id)
            run_ids[run.id], new = receipt.id, Scenario.objects.get(namespace=namespace, name=name)
    if new is None:
        return None
    _move_deadlines(scenario, new, who)
    if scenario.owners_set_by_admin and not new.owners_set_by_admin:
        set_owners(new, scenario.owners, who)
    links = ScenarioLink.objects.filter(origin="admin")
    for link in links.filter(upstream_namespace=scenario.namespace, upstream=scenario.name):
        link.upstream_namespace = new.namespace
        link.upstream = new.name
        link.upstream_task = _name_of(link.upstream_task)
        link.save()
    for link in links.filter(namespace=scenario.namespace, scenario=scenario.name):
        link.namespace, link.scenario, link.task = new.namespace, new.name, _name_of(link.task)
        link.save()
    forget_link_map()
    # As if for their age, so that the deliveries that they made stay on record.
    remove_runs(Run.objects.filter(id__in=[old for old, to in run_ids.items() if old != to]), pruned=True)
    return Joined(scenario, new, run_ids, known)


def _store(document: RunDocument, source_id: int | None) -> Receipt:
    return store([document], combine=lambda _, own: own, source_of=lambda _: source_id)[0]


def _name_of(job: str) -> str:
    """A model's tests were one job, and stay one task."""
    if NODE_ID.fullmatch(job) or not PLAIN_NAME.fullmatch(job):
        return job
    node, _, is_of_tests = of_plain_name(job)
    return "test.{}.tests_of_{}".format(*node.split(".", 2)[1:]) if is_of_tests else node


def _renamed(run: RunDocument) -> dict[str, Any]:
    names = {it["name"]: _name_of(it["name"]) for it in run["tasks"]}
    parents = {names[it["name"]]: [names[parent] for parent in it["after"]] for it in run["tasks"]}
    graph = among(dbt_graph(parents, parents, "build"), parents)
    tasks = [
        _task(it, names[it["name"]]) | {"after": sorted(graph[names[it["name"]]])} for it in run["tasks"]
    ]
    milestones = [it | {"tasks": [names[name] for name in it["tasks"]]} for it in run.get("milestones", ())]
    return {**run, "source_system": BY_EVENTS, "tasks": tasks} | (
        {"milestones": milestones} if milestones else {}
    )


def _task(old: TaskDocument, name: str) -> dict[str, Any]:
    task = {**old, "name": name, "label": short_name(name, None), "retryable": False}
    if re.match(r"test\.[^.]+\.tests_of_", name):  # their times were those of the sending
        task["attempts"] = [
            {key: it for key, it in one.items() if not key.endswith("_at")} for one in old["attempts"]
        ]
    return task


def _same_invocation(run: dict[str, Any], newest: int) -> Run | None:
    """The old events did not keep its id, so it is the run in which all of its nodes ended when they did."""
    ends = {
        it["name"]: one["finished_at"]
        for it in run["tasks"]
        for one in it["attempts"]
        if one.get("outcome") == "finished" and "finished_at" in one
    }
    if not ends:
        return None
    runs = Run.objects.filter(
        id__lte=newest, scenario__namespace=run["namespace"], source_system__in=SOURCE_SYSTEMS
    )
    runs = runs.filter(listed_at__lte=min(ends.values()), finished_at__gte=max(ends.values()) - SAME_END)
    for other in runs.exclude(key=run["key"]).select_related("scenario"):
        tries = Attempt.objects.filter(task__run=other, task__named_task__name__in=ends).exclude(
            finished_at=None
        )
        theirs = tries.values_list("task__named_task__name", "finished_at")
        if {name for name, end in theirs if abs(end - ends[name]) <= SAME_END} == ends.keys():
            return other
    return None


def _move_deadlines(old: Scenario, new: Scenario, who: str) -> None:
    """They hold for the new name from now on, and what was due before stays under the old."""
    if (expectation := Expectation.objects.filter(scenario=old).first()) is None:
        return
    settings = as_set(expectation)
    has_its_own = new != old and Expectation.objects.filter(scenario=new).exists()
    taken = set(new.expectation.milestones.values_list("name", flat=True)) if has_its_own else set()
    milestones = [
        it
        | {
            "name": f"{it['name']} ({old.name})"[:250] if it["name"] in taken else it["name"],
            "tasks": list(map(_name_of, it["tasks"])),
        }
        for it in settings.pop("milestones")
    ]
    set_deadlines([new], {} if has_its_own else settings, milestones, who, history=False)
    if new != old:
        set_deadlines([old], {"schedule": ""}, [], who, removing=lambda _: True)
