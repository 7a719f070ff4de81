"""One dbt invocation as a run document, or as further attempts of a run that it joins."""

from datetime import datetime
from typing import Any

from monitor.analysis.spans import Curve
from monitor.documents.defaults import BEFORE_ALL, spell_out
from monitor.documents.levels import levels
from monitor.documents.merge import keep_milestones, merged
from monitor.documents.schema import LONGEST_CAVEAT, RunDocument
from monitor.documents.states import STATE_AFTER, SUCCESSES
from monitor.documents.validation import validated
from monitor.documents.values import given, labels
from monitor.lib.wording import listing, plain
from monitor.sources.context import Context, Reading, Scope
from monitor.sources.dbt.artifacts import Manifest, Result, RunResults
from monitor.sources.dbt.container import container
from monitor.sources.dbt.destination import Destination, is_provisional
from monitor.sources.dbt.graph import Graph, add_hooks, among, dbt_graph, kind
from monitor.sources.dbt.invocation import (
    OUTCOMES,
    PENDING,
    RUNNING,
    UNREPORTED,
    Invocation,
    has_failed,
    is_itself,
    itself,
    result_of,
)
from monitor.sources.dbt.naming import short_name, variant
from monitor.sources.dbt.traits import BY_ITSELF, SOURCE_SYSTEMS


def reading_of(invocation: Invocation, to: Destination, context: Context, origin: object) -> Reading:
    """Unless both are dbt's own, this account takes the place of the stored one of the same invocation."""
    stored = to.stored
    if not stored or (invocation.is_final and not is_provisional(stored)):
        document = _document(invocation, to, context)
        doubts = _of_another_target(stored, invocation.results)
        scope: Scope = "sequel" if to.is_retry else "partial"
        return Reading(document, origin, scope, doubts=doubts, supersedes=to.supersedes)
    return whole_reading_of(invocation, to, context, origin)


def whole_reading_of(invocation: Invocation, to: Destination, context: Context, origin: object) -> Reading:
    if not (stored := to.stored):
        document = _document(invocation, to, context)
    elif _is_outdated(invocation, stored):
        document = (
            stored if "inside" in stored or not invocation.inside else stored | {"inside": invocation.inside}
        )
    else:
        rest = _without(invocation, stored)
        spell_out(own := _document(invocation, to._replace(stored=rest), context))
        document = merged(rest, own)
        names = {task["name"] for task in document["tasks"]}
        for task in document["tasks"]:
            task["after"] = [it for it in task.get("after", ()) if it in names]
        document.pop("milestones", None)
        keep_milestones(stored, document)
    return Reading(document, origin, replaces=SOURCE_SYSTEMS, supersedes=to.supersedes, is_built_on=True)


def _is_outdated(invocation: Invocation, stored: RunDocument) -> bool:
    has_better = stored.get("source_system") == BY_ITSELF or stored["key"] != invocation.id
    return (
        not invocation.is_final
        and has_better
        and stored.get("observed_at", BEFORE_ALL) > invocation.observed_at
    )


def _without(invocation: Invocation, stored: RunDocument) -> RunDocument:
    """What other invocations have made of the run."""
    rest, is_first = stored.copy(), stored["key"] == invocation.id
    rest["tasks"] = []
    for task in stored["tasks"]:
        attempts = [it for it in task["attempts"] if it.get("id") != invocation.id]
        if is_itself(task["name"]) and not attempts:
            continue
        if (
            attempts
            or not is_first
            or task.get("observed_at", BEFORE_ALL) > invocation.results.metadata.generated_at
        ):
            rest["tasks"].append(task | {"attempts": attempts})
    if is_first and not rest["tasks"]:
        for key in "started_at", "finished_at", "observed_at", "caveat", "source_system":
            rest.pop(key, None)  # type: ignore[misc]
        if rest.pop("limit_inferred", False):
            del rest["limit"]
        rest["dependencies_known"] = False
    if rest.get("observed_at", BEFORE_ALL) <= invocation.observed_at:
        rest["state"] = "running"
        rest.pop("finished_at", None)
    return rest


def _document(invocation: Invocation, to: Destination, context: Context) -> RunDocument:
    results, manifest, joined = invocation.results.model_copy(), invocation.manifest, to.stored
    known = {task["name"] for task in joined["tasks"] if task["state"] != "cancelled"} if joined else set()
    unreported = [] if to.is_retry else [it for it in invocation.unreported if it not in known]
    results.results = _worth_showing(results, manifest, joined)
    results.results += [Result(unique_id=it, status=UNREPORTED) for it in unreported]
    results.results += _getting_past_a_failure(results, joined)
    graph = _graph(results, manifest, joined) if manifest else None
    owners = manifest.owners_of(it.unique_id for it in results.results) if manifest else set()
    caveats = [invocation.caveat, *(_caveats(results, manifest, unreported) if manifest else ())]
    document = {
        "scenario": to.scenario,
        "namespace": context.namespace,
        "key": to.key,
        "state": "running" if invocation.is_running else None,
        "source_system": joined.get("source_system") if joined and to.is_retry else invocation.system,
        "inside": container(results, invocation.inside, joined, context),
        "variant": variant(results) or None,
        "timezone": context.options.timezone,
        "dependencies_known": graph is not None,
        "caveat": " ".join(filter(None, caveats))[:LONGEST_CAVEAT] if manifest else invocation.caveat or None,
        "owners": labels(owners.union(invocation.owners, joined.get("owners", ()) if joined else ()), ())[
            "owners"
        ]
        or None,
        **_span(invocation, joined),
        **_limit(results, joined, context.options.limit),
        "tasks": _tasks(results, manifest, graph, joined, invocation.observed_at),
    }
    return validated(given(document))


def _worth_showing(
    results: RunResults, manifest: Manifest | None, joined: RunDocument | None
) -> list[Result]:
    done = _settled_hooks(results, joined) if joined else set()
    nodes = manifest.nodes if manifest else {}
    return [
        it
        for it in results.results
        if (it.unique_id not in done or has_failed(it))
        # --fail-fast also lists the ephemeral models that it never came to.
        and (it.status != "skipped" or it.timing or it.unique_id not in nodes or nodes[it.unique_id].is_run)
    ]


def _settled_hooks(results: RunResults, joined: RunDocument) -> set[str]:
    """Every invocation runs the hooks again. For these, a further success says nothing about the run.

    No node of an earlier invocation waited for a later start hook, and an end hook that passes after other
    nodes does not make up for one that failed.
    """
    outcomes = {
        task["name"]: it.get("outcome")
        for task in joined["tasks"]
        for it in task["attempts"]
        if it.get("id") != results.invocation_id and it.get("started_at", BEFORE_ALL) <= results.started_at
    }
    is_again = results.is_retry or any(
        it.unique_id in outcomes for it in results.results if kind(it.unique_id) != "operation"
    )
    return {
        name
        for name, outcome in outcomes.items()
        if ("-on-run-start-" in name and outcome == "finished")
        or ("-on-run-end-" in name and outcome == "error" and not is_again)
    }


def _getting_past_a_failure(results: RunResults, joined: RunDocument | None) -> list[Result]:
    """The same command failed earlier in this run, outside any node, and has now been run again."""
    name, start = itself(results), results.started_at
    tries = next((it["attempts"] for it in (joined["tasks"] if joined else ()) if it["name"] == name), [])
    is_past = (
        tries and tries[-1].get("outcome") != "finished" and tries[-1].get("finished_at", start) <= start
    )
    return (
        [result_of(name, "success", start, start)]
        if is_past and name not in {it.unique_id for it in results.results}
        else []
    )


def _caveats(results: RunResults, manifest: Manifest, unreported: list[str]) -> list[str]:
    def named(ids: list[str]) -> str:
        return plain(listing([short_name(it, manifest.nodes.get(it)) for it in ids]))

    sentences = [f"dbt was stopped early, and left no result for {named(unreported)}."] if unreported else []
    if unknown := unknown_nodes(results, manifest):
        sentences.append(
            f"The manifest lacks {named(unknown)}, so edges are missing and the path may be wrong."
        )
    return sentences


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


def unknown_nodes(results: RunResults, manifest: Manifest) -> list[str]:
    known = manifest.parents().keys() | manifest.nodes.keys() | {itself(results)}
    return [result.unique_id for result in results.results if result.unique_id not in known]


def _span(invocation: Invocation, joined: RunDocument | None) -> dict[str, datetime | None]:
    start, end = invocation.results.started_at, invocation.results.metadata.generated_at
    if joined:
        start, end = min(start, joined.get("started_at", start)), max(end, joined.get("finished_at", end))
    return {
        "started_at": start,
        "finished_at": None if invocation.is_running else end,
        "observed_at": invocation.observed_at if not invocation.is_final else end,
    }


def _limit(results: RunResults, joined: RunDocument | None, chosen: int | None) -> dict[str, Any]:
    threads = results.args.get("threads")
    if limit := chosen or (threads if isinstance(threads, int) and threads > 0 else None):
        return {"limit": limit}
    if joined and "limit" in joined and not joined.get("limit_inferred"):
        return {}
    until = results.metadata.generated_at
    spans = [
        (result.start, until if result.status == RUNNING else result.end)
        for result in results.results
        if result.status != "skipped"
    ]
    peak = Curve.of((start.timestamp(), end.timestamp(), 1) for start, end in spans if start and end).peak
    return {"limit": max(round(peak), joined.get("limit", 1) if joined else 1), "limit_inferred": True}


def _graph(results: RunResults, manifest: Manifest, joined: RunDocument | None) -> Graph:
    names = {task["name"] for task in joined["tasks"]} if joined else set()
    earlier = {it["name"]: names.intersection(it["after"]) for it in (joined["tasks"] if joined else ())}
    by_start = sorted(results.results, key=lambda result: result.start or results.metadata.generated_at)
    ran = dict.fromkeys([*levels(earlier), *(result.unique_id for result in by_start)])
    command = "build" if results.command == "retry" else results.command
    graph = among(dbt_graph(manifest.parents(), manifest.nodes, command), ran)
    # Other invocations of this run keep their order. The same one, imported again, replaces its own.
    if joined and joined["key"] != results.invocation_id:
        for node, parents in earlier.items():
            graph[node].update(parent for parent in parents if kind(parent) != "operation")
    hooks = [node for node in ran if kind(node) == "operation"]
    add_hooks(graph, _false_starts(results, joined) + hooks)
    return graph


def _false_starts(results: RunResults, joined: RunDocument | None) -> list[str]:
    """The run began with a command that failed before any node, and all else waited for its second try."""
    tried = [it for it in (joined["tasks"] if joined else ()) if it["attempts"]]
    first = min(tried, key=lambda it: it["attempts"][0].get("started_at", results.started_at), default=None)
    if not first or not is_itself(first["name"]):
        return []
    is_past = first["state"] == "finished" or any(
        it.unique_id == first["name"] and it.status == "success" for it in results.results
    )
    nodes = [it["attempts"][0].get("started_at", BEFORE_ALL) for it in tried if it is not first]
    ended = first["attempts"][-1].get("finished_at", BEFORE_ALL)
    is_first = first["state"] == "finished" and all(ended <= it for it in nodes)
    return [first["name"]] if is_past and (is_first or not nodes) else []


def _tasks(
    results: RunResults,
    manifest: Manifest | None,
    graph: Graph | None,
    joined: RunDocument | None,
    at: datetime,
) -> list[dict[str, Any]]:
    tasks: dict[str, dict[str, Any]] = {}
    for stored in joined["tasks"] if joined else ():
        tasks[stored["name"]] = {key: stored.get(key) for key in ("name", "observed_at") if key in stored}
    never_started = _never_started(results, graph)
    last_tries = {
        it["name"]: one for it in (joined["tasks"] if joined else ()) for one in it["attempts"][-1:]
    }
    # After a mere rerun, the hook's earlier success stands, and with it a deadline that was met.
    adds_work = any(
        last_tries.get(it.unique_id, {}).get("outcome") not in SUCCESSES
        for it in results.results
        if kind(it.unique_id) not in ("operation", "exposure")
    )
    for result in results.results:
        node = manifest.nodes.get(result.unique_id) if manifest else None
        task = tasks[result.unique_id] = {
            "name": result.unique_id,
            "label": short_name(result.unique_id, node),
            "observed_at": at,
            "retryable": False,  # dbt never tries a node again by itself
        }
        if is_end_hook := kind(result.unique_id) == "operation" and "-on-run-end-" in result.unique_id:
            task["teardown"] = not has_failed(result)  # it runs after a failure too, and makes up for none
        if node and node.group:
            task["group"] = node.group
        if result.status == "skipped":
            task["state"] = "waiting" if result.unique_id in never_started else "skipped"
        elif result.status in (PENDING, UNREPORTED):
            task["state"] = "waiting" if result.status == PENDING else "cancelled"
        elif result.status == "no-op" and kind(result.unique_id) == "exposure":
            task["state"] = "finished"  # it does no work, so it is done when its parents are
        else:
            attempt = _attempt(result, results.invocation_id)
            task["state"], task["attempts"] = STATE_AFTER[attempt.get("outcome")], [attempt]
            if (
                is_end_hook
                and adds_work
                and (last := last_tries.get(result.unique_id))
                and last.get("outcome") == attempt.get("outcome") == "finished"
            ):
                attempt["id"] = last["id"]  # only its last run ends the whole
    for name, parents in (graph or {}).items():
        tasks[name]["after"] = sorted(parents)
    return list(tasks.values())


def _never_started(results: RunResults, graph: Graph | None) -> set[str]:
    """The skipped nodes that a failure kept from running, and which are therefore no success."""
    failed = {result.unique_id for result in results.results if has_failed(result)}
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
    if result.status == RUNNING:
        return given({"id": invocation_id, "started_at": start})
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
