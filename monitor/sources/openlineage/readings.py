"""Works out whole runs from all that their events have said."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from monitor.documents.merge import copy_messages
from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.documents.values import given
from monitor.lib.postgres import fetch
from monitor.lib.refusals import place, quote
from monitor.models import Run, Scenario, Source
from monitor.sources.airflow.naming import BY_EVENTS, BY_REST
from monitor.sources.airflow.references import copy_links, within_limits
from monitor.sources.context import Options, Reading
from monitor.sources.openlineage import datasets, jobs
from monitor.sources.openlineage.dag_runs import run_of_dag
from monitor.sources.openlineage.dbt_runs import is_of_dbt, reading_of_dbt
from monitor.sources.openlineage.facts import Group, Heard
from monitor.sources.openlineage.filing import members_of
from monitor.sources.openlineage.outlines.base import Outline
from monitor.sources.openlineage.outlines.of_dags import DagOutline, FollowedOutline
from monitor.sources.openlineage.outlines.of_jobs import JobsOutline
from monitor.sources.openlineage.relatives import Relatives
from monitor.sources.openlineage.storage import heard_of
from monitor.sources.openlineage.traits import SOURCE_SYSTEM
from monitor.store.names import lock_scenarios
from monitor.store.narrow.step import ReachesFurther
from monitor.store.read import StoredRun, load_runs
from monitor.store.removal import remove_runs

SOURCE_SYSTEMS = BY_EVENTS, BY_REST, SOURCE_SYSTEM  # of the runs that events may tell of
SKEW = timedelta(seconds=5)
SYNCED = "SELECT id FROM monitor_run WHERE scenario_id = ANY (%s) AND key = ANY (%s) AND source_system = %s"


def readings_of(groups: list[Group], options: Options, outlines: dict[Group, Outline]) -> Iterator[Reading]:
    """In a transaction. The facts are read under the scenario's lock, so the last to write has them all.

    It adds to `outlines` those of the runs that are still running.
    """
    scenario_ids = lock_scenarios({group[:2] for group in groups}, examples=False)
    heard, by_rest = heard_of(groups), _read_by_rest(groups, scenario_ids.values())
    relatives = Relatives(lambda group: heard_of([group])[0])
    settings = given({"limit": options.limit, "timezone": options.timezone})
    unused = []
    reading: Reading | None
    for group, its in zip(groups, heard, strict=True):
        with place(f"scenario {quote(group.scenario)}"), place(f"run {quote(group.key)}"):
            members = members_of(group, its)
            if is_of_dbt(group, members, its):
                reading = reading_of_dbt(
                    group, members, its, relatives.container(group, members, its), options
                )
            else:
                guesses = relatives.guesses
                document, outline = _document(group, members, its, by_rest.get(group), settings, relatives)
                with suppress(ReachesFurther):
                    outlines |= {group: outline()} if outline and guesses == relatives.guesses else {}
                reading = Reading(document, group, replaces=SOURCE_SYSTEMS) if document else None
        if not reading or reading.document["scenario"] != group.scenario:
            unused.append(group)
        if reading:
            name = group.namespace, reading.document["scenario"]
            scenario_id = scenario_ids.get(name) or lock_scenarios([name], examples=False)[name]
            datasets.note_uses(scenario_id, reading.document["tasks"], members)
            yield reading
    for group in unused:
        _remove(scenario_ids[group[:2]], group)


def _read_by_rest(groups: list[Group], scenario_ids: Iterable[int]) -> dict[Group, StoredRun]:
    keys = [group.key for group in groups]
    runs = load_runs(fetch(int, SYNCED, list(scenario_ids), keys, BY_REST))
    return {Group(it.row.scenario.namespace, it.row.scenario.name, it.row.key): it for it in runs}


def _remove(scenario_id: int, group: Group) -> None:
    """Its events have turned out to belong to another run."""
    runs = Run.objects.filter(scenario_id=scenario_id, key=group.key, source_system=SOURCE_SYSTEM)
    if remove_runs(runs, with_events=False) and not Scenario.objects.filter(id=scenario_id).exists():
        datasets.unlink(*group[:2])
    unused = Scenario.objects.filter(named_tasks=None, runs=None, expectation=None, applied=None)
    unused.filter(id=scenario_id).delete()


def _document(
    group: Group,
    members: list[Heard],
    heard: list[Heard],
    synced: StoredRun | None,
    settings: dict[str, Any],
    relatives: Relatives,
) -> tuple[RunDocument | None, Callable[[], Outline] | None]:
    if not (of_airflow := [it for it in members if it.fact.role != "job"]):
        run = jobs.run_of_jobs(group, members, [it for it in heard if it.run_id == group.key])
        if not run or relatives.only_wraps_dbt(group, members, heard):
            return None, None
        if inside := relatives.container(group, members, heard):
            return validated(run.document | settings | {"inside": inside}), None
        return validated(run.document | settings), partial(JobsOutline, group, run, heard)
    causes, dag = relatives.causes(group, of_airflow, heard), run_of_dag(group, of_airflow)
    settings = settings | given({"triggered_by": causes or None})
    document = validated(within_limits(dag.document | settings))
    if synced is None:
        return document, partial(DagOutline, group, dag)
    by_rest, is_followed = synced.document, _is_followed(synced.row)
    if _began_anew(by_rest, document) and not is_followed:
        return document, None
    is_outdated = _began_anew(document, by_rest)
    if is_followed or is_outdated or not _has_news(by_rest, document):
        copy_messages(document, by_rest)  # where its log could not be read
        if is_outdated or document.get("planned_at") != by_rest.get("planned_at"):
            return by_rest, None
        copy_links(document, by_rest)
        return by_rest, partial(FollowedOutline, group, dag, by_rest, partial(_is_followed, synced.row))
    kept: Any = {key: value for key, value in by_rest.items() if key in ("source_system", "connections")}
    both = validated(within_limits(run_of_dag(group, of_airflow, by_rest).document | settings | kept))
    copy_links(by_rest, both)
    copy_messages(by_rest, both, overwrite=True)
    return both, None


def _began_anew(old: RunDocument, new: RunDocument) -> bool:
    """It was deleted and triggered again, so a try of the old one starts in the new after its end."""
    ends = {
        (task["name"], it.get("id")): it.get("finished_at")
        for task in old["tasks"]
        for it in task["attempts"]
    }
    return any(
        (end := ends.get((task["name"], it.get("id")))) and it.get("started_at", end) > end + SKEW
        for task in new["tasks"]
        for it in task["attempts"]
    )


def _is_followed(run: Run) -> bool:
    sources = Source.objects.filter(id=run.source_id or 0)
    return any(it.status == "current" for source in sources for it in source.peers())


def _has_news(stored: RunDocument, document: RunDocument) -> bool:
    def steps(run: RunDocument) -> set[object]:
        tries = {
            (task["name"], it.get("id"), "outcome" in it) for task in run["tasks"] for it in task["attempts"]
        }
        return {*tries, "finished_at" in run}

    return bool(steps(document) - steps(stored) - {False})
