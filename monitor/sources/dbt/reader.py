"""One dbt invocation as a run document, or as further attempts of a run that it joins."""

from datetime import datetime, timedelta
from typing import Any

from monitor.analysis.levels import levels
from monitor.analysis.spans import Curve
from monitor.documents.schema import LONGEST_CAVEAT, RunDocument
from monitor.documents.validation import validated
from monitor.documents.values import given
from monitor.refusals import place
from monitor.sources.context import Context, InputFile, PassedOver
from monitor.sources.dbt.artifacts import Manifest, Result, RunResults, read_artifact
from monitor.sources.dbt.graph import Graph, add_hooks, among, dbt_graph, kind
from monitor.sources.dbt.naming import project_name, scenario_name, short_name
from monitor.states import Outcome
from monitor.wording import listing, plain

RAN_NOTHING = {"generate": "docs generate", "docs.generate": "docs generate", "compile": "compile"}
OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("success", "pass", "no-op", "reused"), "finished"),
    **dict.fromkeys(("error", "fail", "runtime error", "partial success"), "error"),
    "warn": "warning",
}


def read_invocation(file: InputFile, manifest_file: InputFile | None, context: Context) -> RunDocument:
    results = read_artifact(file, RunResults)
    if results.command in RAN_NOTHING:
        raise PassedOver(
            f"it comes from `dbt {RAN_NOTHING[results.command]}`, which compiles but runs nothing"
        )
    if not results.results:
        raise PassedOver("dbt selected no nodes, so nothing ran")
    manifest = _manifest(manifest_file, results, context)
    scenario, key, joined = _destination(results, manifest, context)
    graph = _graph(results, manifest, joined) if manifest else None
    document = {
        "scenario": scenario,
        "namespace": context.namespace,
        "key": key,
        "source_system": "dbt",
        "dependencies_known": graph is not None,
        **_span(results, joined),
        **_limit(results, joined, context.options.limit),
        "tasks": _tasks(results, manifest, graph, joined),
    }
    if manifest:
        document["caveat"] = _caveat(results, manifest)[:LONGEST_CAVEAT]
    if context.options.timezone:
        document["timezone"] = context.options.timezone
    return validated(document)


def _manifest(file: InputFile | None, results: RunResults, context: Context) -> Manifest | None:
    unknown_graph = "so it gives no dependencies, which a critical path needs"
    if file is None:
        context.note(f"it has no manifest.json beside it, {unknown_graph}")
        return None
    with place(file.name):
        manifest = read_artifact(file, Manifest)
    ids = [result.unique_id for result in results.results]
    known = len(ids) - len(_unknown_nodes(results, manifest))
    if known * 2 < len(ids):
        context.note(f"its manifest.json knows only {known} of the {len(ids)} nodes, {unknown_graph}")
        return None
    if manifest.metadata.invocation_id != results.metadata.invocation_id:
        share = "all" if known == len(ids) else f"{known} of the"
        context.note(f"its manifest.json is from another invocation, and knows {share} {len(ids)} nodes")
    elif known < len(ids):
        context.note(f"its manifest.json lacks {len(ids) - known} of the nodes, which get no dependencies")
    return manifest


def _invocation_id(results: RunResults) -> str:
    return results.metadata.invocation_id or results.metadata.generated_at.isoformat()


def _started_at(results: RunResults) -> datetime:
    return results.metadata.generated_at - timedelta(seconds=results.elapsed_time)


def _destination(
    results: RunResults, manifest: Manifest | None, context: Context
) -> tuple[str, str, RunDocument | None]:
    """The scenario and key, and the run that is stored under them, if any."""
    options, own_key = context.options, context.options.key or _invocation_id(results)
    scenario = options.scenario or scenario_name(project_name(results, manifest), results)
    itself = context.stored.run(context.namespace, scenario, own_key)
    if results.is_retry and not options.key:
        ran = [result.unique_id for result in results.results if result.status != "skipped"]
        nodes = ran or [results.results[0].unique_id]
        failed = context.stored.run_to_retry(
            context.namespace, options.scenario, nodes, own_key, _started_at(results)
        )
        if failed:
            context.note(f"a dbt retry: it joins run {failed['key']} as further attempts")
            if itself:
                context.note(
                    f"it also stands alone from before; `tasker remove '{scenario}/{own_key}'` removes that"
                )
            return failed["scenario"], failed["key"], failed
        context.note("a dbt retry, but no failed run holds its nodes; import that run, and then this again")
    return scenario, own_key, itself


def _caveat(results: RunResults, manifest: Manifest) -> str:
    unknown = [short_name(unique_id, None) for unique_id in _unknown_nodes(results, manifest)]
    if not unknown:
        return ""
    return f"The manifest lacks {plain(listing(unknown))}, so edges are missing and the path may be wrong."


def _unknown_nodes(results: RunResults, manifest: Manifest) -> list[str]:
    known = manifest.parents().keys() | manifest.nodes.keys()
    return [result.unique_id for result in results.results if result.unique_id not in known]


def _span(results: RunResults, joined: RunDocument | None) -> dict[str, datetime]:
    start, end = _started_at(results), results.metadata.generated_at
    if joined:
        start, end = min(start, joined.get("started_at", start)), max(end, joined.get("finished_at", end))
    return {"started_at": start, "finished_at": end, "observed_at": end}


def _limit(results: RunResults, joined: RunDocument | None, chosen: int | None) -> dict[str, Any]:
    threads = results.args.get("threads")
    if limit := chosen or (threads if isinstance(threads, int) and threads > 0 else None):
        return {"limit": limit}
    if joined and "limit" in joined and not joined.get("limit_inferred"):
        return {}
    spans = [(result.start, result.end) for result in results.results if result.status != "skipped"]
    peak = Curve.of((start.timestamp(), end.timestamp(), 1) for start, end in spans if start and end).peak
    return {"limit": max(round(peak), joined.get("limit", 1) if joined else 1), "limit_inferred": True}


def _graph(results: RunResults, manifest: Manifest, joined: RunDocument | None) -> Graph:
    earlier = {task["name"]: task["after"] for task in joined["tasks"]} if joined else {}
    by_start = sorted(results.results, key=lambda result: result.start or results.metadata.generated_at)
    ran = dict.fromkeys([*levels(earlier), *(result.unique_id for result in by_start)])
    command = "build" if results.command == "retry" else results.command
    graph = among(dbt_graph(manifest.parents(), manifest.nodes, command), ran)
    # Other invocations of this run keep their order. The same one, imported again, replaces its own.
    if joined and joined["key"] != _invocation_id(results):
        for node, parents in earlier.items():
            graph[node].update(parent for parent in parents if kind(parent) != "operation")
    add_hooks(graph, [node for node in ran if kind(node) == "operation"])
    return graph


def _tasks(
    results: RunResults, manifest: Manifest | None, graph: Graph | None, joined: RunDocument | None
) -> list[dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for stored in joined["tasks"] if joined else ():
        tasks[stored["name"]] = {key: stored.get(key) for key in ("name", "observed_at") if key in stored}
    never_started = _never_started(results, graph)
    for result in results.results:
        node = manifest.nodes.get(result.unique_id) if manifest else None
        task = tasks[result.unique_id] = {
            "name": result.unique_id,
            "label": short_name(result.unique_id, node),
            "observed_at": results.metadata.generated_at,
            "retryable": False,  # dbt never tries a node again by itself
        }
        if node and node.group:
            task["group"] = node.group
        if result.status == "skipped":
            task["state"] = "waiting" if result.unique_id in never_started else "skipped"
        else:
            attempt = _attempt(result, _invocation_id(results))
            task["state"], task["attempts"] = attempt["outcome"], [attempt]
    for name, parents in (graph or {}).items():
        tasks[name]["after"] = sorted(parents)
    return list(tasks.values())


def _never_started(results: RunResults, graph: Graph | None) -> set[str]:
    """The skipped nodes that a failure kept from running, and which are therefore no success."""
    failed = {result.unique_id for result in results.results if OUTCOMES.get(result.status) == "error"}
    skipped = {result.unique_id: result for result in results.results if result.status == "skipped"}
    if not failed:
        return set()
    if graph is None or results.args.get("fail_fast"):
        return set(skipped)
    stopped = failed | {name for name, result in skipped.items() if "fail_fast" in str(result.message)}
    for node in levels(graph):
        if node in skipped and not stopped.isdisjoint(graph[node]):
            stopped.add(node)
    return stopped - failed


def _attempt(result: Result, invocation_id: str) -> dict[str, Any]:
    start, end = result.start, result.end
    attempt: dict[str, Any] = {
        "id": invocation_id,
        "started_at": start,
        "finished_at": end,
        "outcome": OUTCOMES.get(result.status, "warning"),
        "message": None if result.message is None else str(result.message),
    }
    if result.status not in OUTCOMES:
        attempt["message"] = f"dbt's status is “{result.status}”. {attempt['message'] or ''}".strip()
    # A microbatch model's execution time is the sum of its batches, which may have overlapped.
    if start and end and result.execution_time and not result.batch_results:
        attempt["release_seconds"] = round(max(result.execution_time - (end - start).total_seconds(), 0), 6)
    return given(attempt)
