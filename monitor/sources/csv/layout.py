"""Opens the tables of a file, and settles their columns: as chosen, as remembered, or by their headers."""

import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from typing import NamedTuple

from monitor.lib.refusals import Refusal, place, quote
from monitor.lib.wording import excerpt
from monitor.sources.context import IGNORE, Context, InputFile, TablePreview
from monitor.sources.csv import workbook
from monitor.sources.csv.columns import (
    Columns,
    columns_of,
    describe,
    find_roles,
    possible_states,
    spellings_with,
)
from monitor.sources.csv.sql_agent import in_plain_terms
from monitor.sources.csv.table import HeaderScore, Table, signature
from monitor.sources.csv.text import text_table

PREVIEWED_ROWS = 5
ENOUGH = False, 3, 0  # as a score: a task, a start and an end


class Layout(NamedTuple):
    table: Table
    columns: Columns
    preview: TablePreview


def tables_in(file: InputFile, score: HeaderScore) -> list[Table]:
    data = file.read(-1)
    return (
        workbook.sheet_tables(data, score)
        if data.startswith(workbook.SIGNATURE)
        else [text_table(data, score)]
    )


def layouts(file: InputFile, context: Context) -> Iterator[Layout]:
    options, remembered = context.options, context.stored.column_roles()
    score = HeaderScore(spellings_with(options.columns), remembered.keys() | options.roles.keys())
    tables = tables_in(file, score)
    best = max((it.header for it in tables), key=score)
    for table in tables:
        if table.header != best and score(table.header) < ENOUGH:
            header = excerpt(", ".join(table.header), 80)
            context.note(
                f"the sheet {quote(table.sheet)} has no table of tasks, and is left out; its header: {header}"
            )
            continue
        with in_sheet(table):
            layout = _layout(file, table, remembered.get(signature(table.header)), context)
        yield layout


def in_sheet(table: Table) -> AbstractContextManager[None]:
    return place(f"sheet {quote(table.sheet)}") if table.sheet else nullcontext()


def _layout(file: InputFile, table: Table, remembered: list[str] | None, context: Context) -> Layout:
    options = context.options
    preview = TablePreview(
        file.name, table.sheet, signature(table.header), table.header, [""] * len(table.header)
    )
    context.show(preview)
    preview.rows = [cells for _, cells in islice(table.rows(), PREVIEWED_ROWS)]
    chosen = options.roles.get(preview.signature)
    if remembered and options.scenario and "task" not in remembered:  # its jobs are one pipeline after all
        remembered = ["task" if role == "scenario" else role for role in remembered]
    if chosen is None and (options.columns or options.ignored):
        chosen = find_roles(table, options.columns, options.ignored, remembered)
    roles = chosen or remembered or find_roles(table, {})
    if len(roles) != len(table.header):
        raise Refusal("the chosen columns are those of another file")
    preview.roles, preview.remembered = roles, roles == remembered
    table = in_plain_terms(table, roles, context.note)
    doubtful = possible_states(table, roles)
    preview.possible_states = list(doubtful)
    by_hand = preview.signature in options.roles or bool(remembered) or "scenario" in options.columns
    columns = columns_of(table, roles, options.columns, by_hand)
    context.note(
        describe(table, columns) + " (as chosen for an earlier file)" * (not chosen and bool(remembered))
    )
    for at, value in doubtful.items():
        header, argument = table.header[at], shlex.quote(table.header[at])
        raise Refusal(
            f"the column {quote(header)} may be a state, as it has {quote(value)}, and without one every row"
            f" counts as a success."
            f" Say what it is with --column state={argument}, exit_code={argument} or ignore={argument}"
        )
    if chosen and options.columns.keys() <= set(roles):
        context.stored.remember_roles(preview.signature, None if _needs_no_choice(table, roles) else roles)
    return Layout(table, columns, preview)


def _needs_no_choice(table: Table, roles: list[str]) -> bool:
    with suppress(Refusal):
        found = find_roles(table, {})
        return found == ["" if role == IGNORE else role for role in roles] and not possible_states(
            table, found
        )
    return False
