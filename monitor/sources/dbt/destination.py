"""The run that an invocation is, or that it goes on with. It is one run, however many ways it comes."""

from typing import NamedTuple

from monitor.documents.schema import RunDocument
from monitor.documents.states import ACTIVE_RUN_STATES, COMPLETED
from monitor.models import Run
from monitor.sources.context import Context
from monitor.sources.dbt.artifacts import RunResults
from monitor.sources.dbt.graph import kind
from monitor.sources.dbt.invocation import PENDING, Invocation, is_itself
from monitor.sources.dbt.naming import full_scenario_name, project_name, variant
from monitor.sources.dbt.traits import BY_EVENTS, SOURCE_SYSTEMS
from monitor.sources.stored import Retry, RunName

RETRIED_STATES = ("error", "waiting", "skipped")


class Destination(NamedTuple):
    scenario: str
    key: str
    stored: RunDocument | None
    is_retry: bool = False
    supersedes: tuple[RunName, ...] = ()


def destination(invocation: Invocation, context: Context, home: Run | None = None) -> Destination:
    """`home` is where an earlier report of the same job has gone."""
    results, options = invocation.results, context.options
    if home and home.key != invocation.id:
        stored = context.stored.run(context.namespace, home.scenario.name, home.key)
        return Destination(home.scenario.name, home.key, stored, is_retry=not options.key)
    project = project_name(results, invocation.manifest)
    own = context.stored.run_by_key(context.namespace, invocation.id, SOURCE_SYSTEMS)
    scenario, key = options.scenario or full_scenario_name(project, results), options.key or invocation.id
    if own and _stays(own, invocation, project, options.scenario):
        scenario = own["scenario"]
    found = Destination(scenario, key, context.stored.run(context.namespace, scenario, key))
    if not options.key and (failed := _joined_run(invocation, scenario, context)):
        is_retry = results.is_retry or results.may_be_retry
        context.note(
            f"a dbt retry: it joins run {failed['key']} as further attempts"
            if is_retry
            else f"it is part of run {failed['key']}"
        )
        found = Destination(failed["scenario"], failed["key"], failed, is_retry=True)
        if own and not is_provisional(own):
            name = f"{own['scenario']}/{own['key']}"
            context.note(f"it also stands alone from before; `tasker remove '{name}'` removes that")
    elif results.is_retry and not options.key:
        context.note("a dbt retry, but no failed run holds its nodes; import that run, and then this again")
    if own and is_provisional(own) and (own["scenario"], own["key"]) != found[:2]:
        return found._replace(supersedes=((context.namespace, own["scenario"], own["key"]),))
    return found


def is_provisional(run: RunDocument) -> bool:
    """It does not have dbt's own results."""
    is_open = run["state"] in ACTIVE_RUN_STATES or any(
        it.get("outcome") == "lost" for task in run["tasks"] for it in task["attempts"]
    )
    return run.get("source_system") == BY_EVENTS or (run.get("source_system") in SOURCE_SYSTEMS and is_open)


def _stays(own: RunDocument, invocation: Invocation, project: str, chosen: str | None) -> bool:
    """Events do not say what was selected, so the name that we gave them yields to a better one."""
    if own.get("source_system") != BY_EVENTS:
        return not chosen or invocation.system == BY_EVENTS
    is_our_name = own["scenario"].partition(" ")[0] == project and not _has_other_attempts(own, invocation.id)
    return not (chosen or is_our_name)


def _has_other_attempts(run: RunDocument, invocation_id: str) -> bool:
    return any(it.get("id") != invocation_id for task in run["tasks"] for it in task["attempts"])


def _joined_run(invocation: Invocation, scenario: str, context: Context) -> RunDocument | None:
    results, stored, namespace = invocation.results, context.stored, context.namespace
    nodes = [
        it
        for it in results.results
        if not is_itself(it.unique_id) and kind(it.unique_id) not in ("exposure", "operation")
    ]
    ran = [it.unique_id for it in nodes if it.status not in ("skipped", PENDING)] or [
        it.unique_id for it in nodes[:1]
    ]
    if not ran:
        return None
    retry = Retry(invocation.id, ran, results.started_at, variant(results))
    if invocation.system == BY_EVENTS:
        return stored.run_joined_by(namespace, None, retry) or _failed_run_of_events(
            invocation, stored.run_before(namespace, scenario, results.started_at, but=invocation.id)
        )
    if not (results.is_retry or results.may_be_retry):
        return stored.run_joined_by(namespace, context.options.scenario, retry)  # as by --key
    if earlier := invocation.retries:
        tried = [it.unique_id for it in earlier.results if it.status not in ("skipped", "no-op")] or ran
        failed = stored.run_by_key(namespace, earlier.invocation_id, SOURCE_SYSTEMS) or stored.run_joined_by(
            namespace, None, retry._replace(id=earlier.invocation_id, tasks=tried)
        )
        if failed:
            return failed if context.options.scenario in (None, failed["scenario"]) else None
    # It may have been given another name.
    for name in [scenario] if context.options.scenario or not results.is_retry else [scenario, None]:
        if joined := stored.run_joined_by(namespace, name, retry):
            return joined
        if failed := stored.run_to_retry(namespace, name, retry):
            return failed if results.is_retry or _takes_up(results, failed) else None
        latest = stored.run_before(namespace, name, results.started_at, but=invocation.id) if name else None
        if results.is_retry and latest and latest.get("source_system") == BY_EVENTS:
            return _failed_run_of_events(invocation, latest)  # it may lack the nodes that were skipped
    return None


def _takes_up(results: RunResults, failed: RunDocument) -> bool:
    """A retry has exactly the nodes that did not succeed, and so fewer than the run."""
    nodes = {it.unique_id for it in results.results if kind(it.unique_id) != "operation"}
    tasks = [it for it in failed["tasks"] if kind(it["name"]) != "operation"]
    return len(nodes) < len(tasks) and nodes == {it["name"] for it in tasks if it["state"] in RETRIED_STATES}


def _failed_run_of_events(invocation: Invocation, latest: RunDocument | None) -> RunDocument | None:
    """Events do not name the command. A retry runs all that had failed, and nothing that had succeeded."""
    if invocation.is_running or not latest or latest["state"] != "error":
        return None
    nodes = {it.unique_id for it in invocation.results.results if it.status not in (PENDING, "skipped")}
    tasks = [it for it in latest["tasks"] if kind(it["name"]) in ("model", "snapshot", "test")]
    failed = {it["name"] for it in tasks if it["state"] == "error"}
    done = {it["name"] for it in tasks if it["state"] in COMPLETED and it["attempts"]}
    return latest if failed and failed <= nodes and done and done.isdisjoint(nodes) else None
