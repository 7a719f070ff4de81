"""Groups the rows of a table into run documents."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from monitor.documents.schema import TaskDocument
from monitor.documents.states import DEFAULT_RETRY_LIMIT, FAILURES, OUTCOMES
from monitor.documents.validation import validated
from monitor.documents.values import given, iso
from monitor.lib.refusals import Refusal, check_size, place, quote
from monitor.sources.context import Context, InputFile, Reading
from monitor.sources.csv.dependencies import read_dependencies
from monitor.sources.csv.graphs import Runs, graphs_of
from monitor.sources.csv.layout import Layout, in_sheet, layouts
from monitor.sources.csv.placing import UnderWay, placed, run_under_way
from monitor.sources.csv.rows import READING_SHARE, Row, read_rows, zone_of
from monitor.sources.csv.splitting import check_is_one_pipeline, split_into_runs
from monitor.sources.csv.sql_agent import without_totals

AFTER_ALL = datetime.max.replace(tzinfo=UTC)


def read_table(file: InputFile, context: Context) -> Iterator[Reading]:
    for layout in layouts(file, context):
        with in_sheet(layout.table):
            yield from _readings(file, layout, context)


def _readings(file: InputFile, layout: Layout, context: Context) -> Iterator[Reading]:
    options, (table, columns, preview) = context.options, layout
    graph_given = "after" in columns or options.dependencies is not None
    _note_oddities(layout, graph_given, context)
    scenarios: defaultdict[str, list[Row]] = defaultdict(list)
    unnamed = options.scenario or PurePath(file.name).stem
    every = _within_limit(read_rows(table, columns, context))
    for row in without_totals(list(every), table, context.note) if table.totals else every:
        scenarios[row.cells.get("scenario", unnamed)].append(row)
    if any(rows[-1].in_zone for rows in scenarios.values()):
        preview.zone = zone_of(table, columns, options).key
    names = {row.task for rows in scenarios.values() for row in rows}
    listed = read_dependencies(options.dependencies, names) if options.dependencies and names else {}
    keyed = bool(options.key or columns.keys() & {"run", "date"})
    guessed = not (options.scenario or "scenario" in columns)
    done, total = 0, sum(map(len, scenarios.values()))
    for scenario, rows in scenarios.items():
        under_way = None if keyed else run_under_way(scenario, rows, context)
        runs = _runs(rows, columns, under_way, context)
        kept = {under_way.key: _not_among(under_way.tasks, runs.get(under_way.key, []))} if under_way else {}
        if guessed and not (keyed or graph_given):
            check_is_one_pipeline(list(runs.values()), table.header[columns["task"]])
        places = list(placed(scenario, runs, keyed, context))
        graphs = (
            graphs_of(scenario, {it.key: it.rows for it in places}, listed, kept, context)
            if graph_given
            else {}
        )
        for key, its_rows, rivals in places:
            with place(f"run {quote(key)}"):
                raw = _document(scenario, key, its_rows, graphs.get(key), context)
                document = validated(raw | {"tasks": [*kept.get(key, ()), *raw["tasks"]]})
            context.advance(READING_SHARE + (1 - READING_SHARE) * (done := done + len(its_rows)) / total)
            yield Reading(document, layout, "whole", rivals, guessed)


def _note_oddities(layout: Layout, graph_given: bool, context: Context) -> None:
    table, columns, _ = layout
    if encoding := table.guessed_encoding:
        context.note(f"it is not UTF-8, and was read as {encoding}; if accents look wrong, save it as UTF-8")
    if context.options.scenario and "scenario" in columns:
        context.note(
            f"the column {table.header[columns['scenario']]} names the scenarios, rather than --scenario"
        )
    if not graph_given and columns["task"] != columns.get("scenario"):
        context.note("it gives no dependencies, which a critical path needs: add an `after` column")


def _within_limit(rows: Iterator[Row]) -> Iterator[Row]:
    """Stops at the first run with too many tasks, rather than after the whole file."""
    tasks: defaultdict[object, set[str]] = defaultdict(set)
    for row in rows:
        of_run = tasks[
            row.cells.get("scenario"), row.cells.get("run") or (row.date, row.cells.get("iteration"))
        ]
        of_run.add(row.task)
        check_size(len(of_run))
        yield row


def _runs(rows: list[Row], columns: dict[str, int], under_way: UnderWay | None, context: Context) -> Runs:
    runs: Runs = defaultdict(list)
    chosen_key = context.options.key
    if "run" in columns or "date" in columns:
        for row in rows:
            runs[_key(row, "run" if "run" in columns else "date")].append(row)
    elif chosen_key:
        runs[chosen_key] = rows
    else:
        found = split_into_runs(rows, context.note, under_way.rows if under_way else ())
        if under_way and found[0]:
            runs[under_way.key] = found.pop(0)
        for its_rows in filter(None, found):
            first = its_rows[0].start or its_rows[0].end
            if first is None:
                raise Refusal("no task has started, so the run has no key; add a `run` column, or pass --key")
            runs[iso(first)] += its_rows
    if chosen_key and len(runs) > 1:
        raise Refusal("it holds several runs, so --key cannot name them all")
    for its_rows in runs.values():
        _check_days(its_rows)
    return {chosen_key or key: its_rows for key, its_rows in runs.items()}


def _not_among(tasks: list[TaskDocument], rows: list[Row]) -> list[TaskDocument]:
    names = {task["name"] for task in tasks} - {row.task for row in rows}
    return [
        {**it, "after": [name for name in it["after"] if name in names]}
        for it in tasks
        if it["name"] in names
    ]


def _key(row: Row, column: str) -> str:
    if column not in row.cells:
        raise Refusal(f"line {row.line}: its {column} is empty, so it belongs to no run")
    if column == "run":
        return row.cells["run"]
    return ".".join(filter(None, [str(row.date), row.cells.get("iteration")]))


def _check_days(rows: list[Row]) -> None:
    starts = sorted(
        (row.start, row.line, row.cells["started_at"]) for row in rows if row.day_assumed and row.start
    )
    for (early, line, text), (late, _, other) in pairwise(starts):
        if late - early > timedelta(hours=12):
            raise Refusal(
                f"line {line}: {quote(text)} may be before {quote(other)} or the day after;"
                " give the starts their dates"
            )


def _document(
    scenario: str, key: str, rows: list[Row], graph: dict[str, list[str]] | None, context: Context
) -> dict[str, Any]:
    by_task: defaultdict[str, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=_running_order):
        by_task[row.task].append(row)
    tasks = [
        _task(its_rows) | ({"after": graph[name]} if graph else {}) for name, its_rows in by_task.items()
    ]
    document = {
        "scenario": scenario,
        "key": key,
        "date": min((row.date for row in rows if row.date), default=None),
        "iteration": min((row.cells["iteration"] for row in rows if "iteration" in row.cells), default=None),
        "timezone": context.options.timezone,
        "source_system": "csv",
        # An export of history says nothing of the time since its last row.
        "heard_at": max((moment for row in rows if (moment := row.end or row.start)), default=None),
        "dependencies_known": graph is not None,
        "tasks": tasks,
    }
    return given(document) | context.options.run_fields()


def _running_order(row: Row) -> tuple[datetime, datetime, bool, str]:
    return (
        row.start or row.end or AFTER_ALL,
        row.end or AFTER_ALL,
        row.state not in ("error", "retrying"),
        row.task,
    )


def _task(rows: list[Row]) -> dict[str, Any]:
    last = rows[-1]
    attempts = [_attempt(row) for row in rows if row.start or row.end or row.state in FAILURES]
    task: dict[str, Any] = {"name": last.task, "attempts": attempts}
    for row in rows:
        task |= given(
            {"group": row.cells.get("group"), "connection": row.cells.get("connection"), "weight": row.weight}
        )
    if last.state == "retrying":
        task |= {"retryable": True, "retry_limit": max(DEFAULT_RETRY_LIMIT, len(attempts) + 1)}
    elif attempts and attempts[-1].get("outcome") in FAILURES:
        task["retryable"] = False  # a last row that failed is final
    if last.state in ("skipped", "held", "resolved", "cancelled") or (
        not attempts and last.state in ("finished", "warning", "running")
    ):
        task["state"] = last.state
    return task


def _attempt(row: Row) -> dict[str, Any]:
    outcome = {"retrying": "error", "resolved": "error", "skipped": "finished"}.get(
        row.state or "", row.state
    )
    return given(
        {
            "queued_at": row.queued,
            "started_at": row.start,
            "finished_at": row.end,
            "outcome": outcome if outcome in OUTCOMES else None,
            "message": row.cells.get("message"),
        }
    )
