"""The run that an invocation is, or that it goes on with."""

from typing import NamedTuple

from monitor.documents.schema import RunDocument
from monitor.sources.context import Context, Retry
from monitor.sources.dbt.artifacts import Manifest, RunResults
from monitor.sources.dbt.graph import kind
from monitor.sources.dbt.naming import project_name, scenario_name, variant

RETRIED_STATES = ("error", "waiting", "skipped")


class Destination(NamedTuple):
    scenario: str
    key: str
    stored: RunDocument | None
    is_retry: bool


def destination(results: RunResults, manifest: Manifest | None, context: Context) -> Destination:
    options, key = context.options, context.options.key or results.invocation_id
    scenario = options.scenario or _own_scenario(results, manifest, key, context)
    itself = context.stored.run(context.namespace, scenario, key)
    if not options.key and results.results and (failed := _retried_run(results, scenario, context)):
        context.note(f"a dbt retry: it joins run {failed['key']} as further attempts")
        if itself:
            context.note(f"it also stands alone from before; `tasker remove '{scenario}/{key}'` removes that")
        return Destination(failed["scenario"], failed["key"], failed, True)
    if results.is_retry and not options.key:
        context.note("a dbt retry, but no failed run holds its nodes; import that run, and then this again")
    return Destination(scenario, key, itself, False)


def _own_scenario(results: RunResults, manifest: Manifest | None, key: str, context: Context) -> str:
    """An invocation that is in the usual history already stays there, so that it is not stored twice."""
    usual = scenario_name(project_name(results, manifest), results)
    if not variant(results) or context.stored.has_run(context.namespace, usual, key):
        return usual
    return f"{usual} {variant(results)}"[:250]


def _retried_run(results: RunResults, scenario: str, context: Context) -> RunDocument | None:
    if not (results.is_retry or results.may_be_retry):
        return None
    ran = [it.unique_id for it in results.results if it.status != "skipped"] or [results.results[0].unique_id]
    retry = Retry(results.invocation_id, ran, results.started_at, variant(results))
    failed = context.stored.run_to_retry(context.namespace, scenario, retry)
    if not results.is_retry:
        return failed if failed and _takes_up(results, failed) else None
    if failed or context.options.scenario:
        return failed
    return context.stored.run_to_retry(context.namespace, None, retry)  # it may have been given another name


def _takes_up(results: RunResults, failed: RunDocument) -> bool:
    """A retry has exactly the nodes that did not succeed, and so fewer than the run."""
    nodes = {it.unique_id for it in results.results if kind(it.unique_id) != "operation"}
    tasks = [it for it in failed["tasks"] if kind(it["name"]) != "operation"]
    if any(attempt.get("id") == results.invocation_id for it in tasks for attempt in it["attempts"]):
        return True
    return len(nodes) < len(tasks) and nodes == {it["name"] for it in tasks if it["state"] in RETRIED_STATES}
