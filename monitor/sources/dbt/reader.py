"""One dbt invocation as a run document, or as further attempts of a run that it joins."""

from datetime import datetime
from typing import Any

from monitor.analysis.spans import Curve
from monitor.documents.levels import levels
from monitor.documents.schema import LONGEST_CAVEAT, RunDocument
from monitor.documents.states import Outcome
from monitor.documents.validation import validated
from monitor.documents.values import given
from monitor.lib.refusals import place
from monitor.lib.wording import count, listing, plain
from monitor.sources.context import Context, InputFile, PassedOver, Reading, Scope
from monitor.sources.dbt.artifacts import Manifest, Result, RunResults, read_artifact
from monitor.sources.dbt.container import container
from monitor.sources.dbt.destination import destination
from monitor.sources.dbt.graph import Graph, add_hooks, among, dbt_graph, kind
from monitor.sources.dbt.naming import short_name, variant
from monitor.sources.dbt.selection import never_reported

RAN_NOTHING = {"generate": "docs generate", "docs.generate": "docs generate", "compile": "compile"}
UNREPORTED = "unreported"  # as a status
OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("success", "pass", "no-op", "reused"), "finished"),
    **dict.fromkeys(("error", "fail", "runtime error", "partial success"), "error"),
    "warn": "warning",
}


def read_invocation(file: InputFile, manifest_file: InputFile | None, context: Context) -> Reading:
    results = read_artifact(file, RunResults)
    if results.command in RAN_NOTHING:
        raise PassedOver(
            f"it comes from `dbt {RAN_NOTHING[results.command]}`, which compiles but runs nothing"
        )
    manifest = _manifest(manifest_file, results, context) if manifest_file or results.results else None
    unreported = never_reported(results, manifest) if manifest else []
    if manifest and unreported and manifest.metadata.invocation_id != results.metadata.invocation_id:
        context.note(
            f"its manifest.json has {count(len(unreported), 'node')} with no result: either those are"
            " newer, or dbt was interrupted. Only the invocation's own manifest can tell"
        )
        unreported = []
    if not (results.results or unreported):
        raise PassedOver("dbt selected no nodes, so nothing ran")
    scenario, key, joined, is_retry = destination(results, manifest, context)
    known = {task["name"] for task in joined["tasks"] if task["state"] != "cancelled"} if joined else set()
    unreported = [] if is_retry else [it for it in unreported if it not in known]
    results.results += [Result(unique_id=it, status=UNREPORTED) for it in unreported]
    graph = _graph(results, manifest, joined) if manifest else None
    document = {
        "scenario": scenario,
        "namespace": context.namespace,
        "key": key,
        "source_system": "dbt",
        "inside": container(results, joined, context),
        "variant": variant(results) or None,
        "timezone": context.options.timezone,
        "dependencies_known": graph is not None,
        "caveat": _caveat(results, manifest, unreported)[:LONGEST_CAVEAT] if manifest else None,
        **_span(results, joined),
        **_limit(results, joined, context.options.limit),
        "tasks": _tasks(results, manifest, graph, joined),
    }
    scope: Scope = "sequel" if is_retry else "partial"
    return Reading(validated(given(document)), file, scope, doubts=_of_another_target(joined, results))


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


def _caveat(results: RunResults, manifest: Manifest, unreported: list[str]) -> str:
    def named(ids: list[str]) -> str:
        return plain(listing([short_name(it, manifest.nodes.get(it)) for it in ids]))

    sentences = [f"dbt was stopped early, and left no result for {named(unreported)}."] if unreported else []
    if unknown := _unknown_nodes(results, manifest):
        sentences.append(
            f"The manifest lacks {named(unknown)}, so edges are missing and the path may be wrong."
        )
    return " ".join(sentences)


def _of_another_target(joined: RunDocument | None, results: RunResults) -> list[str]:
    theirs, ours = (
        it.partition("--target ")[2] for it in (joined.get("variant", "") if joined else "", variant(results))
    )
    if (
        not joined
        or theirs == ours
        or joined.get("source_system") != "dbt"
        or joined["key"] == results.invocation_id
    ):
        return []
    return [
        f"the stored run is of dbt's target {theirs or '(default)'}, and the file of {ours or '(default)'}"
    ]


def _unknown_nodes(results: RunResults, manifest: Manifest) -> list[str]:
    known = manifest.parents().keys() | manifest.nodes.keys()
    return [result.unique_id for result in results.results if result.unique_id not in known]


def _span(results: RunResults, joined: RunDocument | None) -> dict[str, datetime]:
    start, end = results.started_at, results.metadata.generated_at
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
    if joined and joined["key"] != results.invocation_id:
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
        elif result.status == UNREPORTED:
            task["state"] = "cancelled"
        else:
            attempt = _attempt(result, results.invocation_id)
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
