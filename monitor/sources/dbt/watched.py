"""An invocation as `tasker exec` tells of it: from dbt's log while it runs, and then from its artifacts."""

from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel

from monitor.documents.schema import Container, RunDocument, ShortName
from monitor.documents.states import Outcome
from monitor.lib.wording import count
from monitor.sources.context import Context
from monitor.sources.dbt.artifacts import Manifest, Result, RunResults, Time
from monitor.sources.dbt.graph import kind
from monitor.sources.dbt.invocation import (
    PENDING,
    RUNNING,
    Invocation,
    has_failed,
    is_itself,
    itself,
    result_of,
)
from monitor.sources.dbt.naming import full_scenario_name, project_name
from monitor.sources.dbt.selection import about_to_run, never_reported

RETRIED = ("error", "fail", "skipped", "runtime error", "partial success")
OUT_OF_SIGHT = (
    "dbt's log and artifacts were not found, so the whole command is one task."
    " If dbt did start, run `tasker exec` where dbt writes its files, such as inside its container."
)


class Account(BaseModel):
    """What the wrapper has seen so far."""

    project: ShortName | None = None
    args: dict[str, Any] = {}
    invocation_id: ShortName | None = None
    env: dict[str, Any] = {}
    started_at: Time | None = None  # once it has parsed the project
    threads: int | None = None
    node_count: int | None = None
    results: list[Result] = []
    interrupted: bool = False
    artifact: RunResults | None = None
    retried: RunResults | None = None


class End(NamedTuple):
    """Of the process."""

    at: datetime
    outcome: Outcome
    message: str | None


def watched_invocation(
    account: Account,
    manifest: Manifest | None,
    process: tuple[str, datetime, datetime],
    end: End | None,
    inside: Container | None,
    context: Context,
) -> Invocation | None:
    """`process` is its id, its start and its last sign of life. None where there is nothing to show."""
    own_id, spawned_at, heard_at = process
    if not (account.started_at or account.artifact or end):
        return None
    span = account.started_at or spawned_at, end.at if end else heard_at
    results = account.artifact or RunResults.of(
        account.invocation_id or own_id, *span, results=account.results
    )
    results.metadata.env = results.metadata.env or account.env
    results.args = _arguments(account)
    results.project = account.project
    started = {it.unique_id: it for it in account.results if it.status != "skipped"}
    selected = _selected(account, results, manifest, context)
    if account.artifact:
        results.results = _with_those_cut_off(results.results, started, end.at if end else heard_at)
    missing = sorted((selected or set()) - {it.unique_id for it in results.results})
    is_out_of_sight = not (account.invocation_id or account.artifact)  # as in a container
    caveat, unreported = OUT_OF_SIGHT if end and is_out_of_sight else "", list[str]()
    if end is None:
        hooks = {it for it in (manifest.nodes if manifest else ()) if kind(it) == "operation"}
        missing += sorted(hooks - {it.unique_id for it in results.results}) if selected else []
        results.results += [Result(unique_id=it, status=PENDING) for it in missing]
        if selected is None and account.node_count:
            caveat = f"dbt selected {count(account.node_count, 'node')}, and shows each only when it starts."
    elif end.outcome != "finished":
        was_stopped = end.outcome == "cancelled" or account.interrupted
        if was_stopped:
            unreported = missing or (never_reported(results, manifest) if manifest else [])
        else:
            results.results += [Result(unique_id=it, status=PENDING) for it in missing]
        _close(results, end._replace(outcome="cancelled") if was_stopped else end, bool(unreported))
    elif is_out_of_sight:
        results.results = [result_of(itself(results), "success", spawned_at, end.at)]
    if not (results.results or unreported):
        return None
    is_final = end is not None and end.outcome != "lost"
    return Invocation(
        results,
        manifest,
        unreported,
        is_final,
        end is None,
        caveat=caveat,
        inside=inside,
        retries=account.retried,
    )


def _arguments(account: Account) -> dict[str, Any]:
    asked = account.args.get("which", "build")
    known = account.artifact or account.retried
    return (known.args if known else account.args) | {
        "threads": account.threads,
        "invocation_command": f"dbt {asked}",
    }


def _selected(
    account: Account, results: RunResults, manifest: Manifest | None, context: Context
) -> set[str] | None:
    if account.node_count is None:
        return None
    if account.retried:
        again = (it.unique_id for it in account.retried.results if it.status in RETRIED)
        return {it for it in again if kind(it) != "operation" and (not manifest or it in manifest.parents())}
    if manifest and (nodes := about_to_run(results, manifest, account.node_count)) is not None:
        return nodes
    scenario = context.options.scenario or full_scenario_name(project_name(results, manifest), results)
    last = context.stored.run_before(context.namespace, scenario, results.started_at, results.invocation_id)
    return _as_last_time(last, results, account.node_count)


def _as_last_time(last: RunDocument | None, results: RunResults, node_count: int) -> set[str] | None:
    """Only while everything says so."""
    nodes = (
        {it["name"] for it in last["tasks"] if kind(it["name"]) != "operation" and not is_itself(it["name"])}
        if last
        else set()
    )
    seen = {it.unique_id for it in results.results if kind(it.unique_id) != "operation"}
    is_alike = node_count in (len(nodes), sum(kind(it) != "unit_test" for it in nodes)) and seen <= nodes
    return nodes if is_alike else None


def _with_those_cut_off(written: list[Result], started: dict[str, Result], end: datetime) -> list[Result]:
    """dbt leaves out, or calls skipped, the nodes that an interrupt or --fail-fast caught at work."""
    done = {it.unique_id for it in written if it.status != "skipped"}
    cut = {
        name: result_of(name, "cancelled", it.start, it.end or end)
        if it.status == RUNNING or has_failed(it)
        else it
        for name, it in started.items()
        if name not in done
    }
    return [it for it in written if it.unique_id not in cut] + list(cut.values())


def _close(results: RunResults, end: End, has_unreported: bool) -> None:
    """Something has to carry the outcome of a process that did not succeed."""
    results.results = [
        result_of(it.unique_id, end.outcome, it.start, end.at, end.message) if it.status == RUNNING else it
        for it in results.results
    ]
    is_cancelled = has_unreported or any(it.status == "cancelled" for it in results.results)
    if not any(map(has_failed, results.results)) and not (is_cancelled and end.outcome == "cancelled"):
        start = max((it.end for it in results.results if it.end), default=results.started_at)
        results.results.append(result_of(itself(results), end.outcome, start, end.at, end.message))
