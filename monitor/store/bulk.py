"""Set-based writes of plain rows."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from django.db import connection
from django.db.models import Model
from psycopg import adapters
from psycopg.adapt import Dumper
from psycopg.pq import Format
from pydantic_core import to_json

from monitor.lib.postgres import Ids, as_columns, execute, fetch

SHARP_GROWTH, ROWS_PER_UPDATE = 1000, 5000
INTEGER = adapters.types["int4"]
RESERVE = """
SELECT array(SELECT nextval((SELECT pg_get_serial_sequence(%s, 'id')::regclass)) FROM generate_series(1, %s))
"""


class _IntegerArray(Dumper):
    """For a task's parents. psycopg's own takes longer than all the rest of the row."""

    format, oid = Format.BINARY, INTEGER.array_oid

    def dump(self, numbers: list[int]) -> bytes:
        items = [part for number in numbers for part in (4, number)]
        return struct.pack(f"!{5 + len(items)}i", 1, 0, INTEGER.oid, len(numbers), 1, *items)


def reserve_ids(model: type[Model], count: int) -> list[int]:
    return fetch(list, RESERVE, model._meta.db_table, count)[0] if count else []


def insert(model: type[Model], rows: Sequence[NamedTuple]) -> None:
    if rows:
        _copy(model, rows)
    if len(rows) >= SHARP_GROWTH:
        _analyze_if_doubled(model._meta.db_table, model._meta.pk.column, len(rows))


def update(model: type[Model], rows: Sequence[NamedTuple], matching: Sequence[str] = ("id",)) -> None:
    for first in range(0, len(rows), ROWS_PER_UPDATE):
        batch = rows[first : first + ROWS_PER_UPDATE]
        execute(
            _update(model._meta.db_table, rows[0]._fields, tuple(matching)),
            to_json([row._asdict() for row in batch]).decode(),
            Ids(getattr(it, matching[0]) for it in batch),
        )


@cache
def _update(table: str, columns: tuple[str, ...], matching: tuple[str, ...]) -> str:
    changes = ", ".join(f'"{column}" = new."{column}"' for column in columns if column not in matching)
    same = " AND ".join(f'old."{column}" = new."{column}"' for column in matching)
    # The list of keys tells the planner how few rows there are, or it may read the whole table.
    return (
        f"UPDATE {table} AS old SET {changes} FROM json_populate_recordset(NULL::{table}, %s) AS new"
        f" WHERE {same} AND old.{matching[0]} = ANY (%s)"
    )


def upsert(model: type[Model], row: Mapping[str, object], matching: Sequence[str]) -> None:
    """A JSON column takes its text."""
    changes = ", ".join(f'"{column}" = excluded."{column}"' for column in row if column not in matching)
    execute(
        f"INSERT INTO {model._meta.db_table} ({_listed(row)}) VALUES ({', '.join(['%s'] * len(row))})"
        f" ON CONFLICT ({_listed(matching)}) DO UPDATE SET {changes}",
        *row.values(),
    )


def delete(model: type[Model], keys: Sequence[tuple[int, ...]], matching: Sequence[str] = ("id",)) -> None:
    if keys:
        arrays = ", ".join(["%s::bigint[]"] * len(matching))
        with connection.cursor() as cursor:
            cursor.execute(
                f"DELETE FROM {model._meta.db_table}"
                f" WHERE ({_listed(matching)}) IN (SELECT * FROM unnest({arrays}))",
                as_columns(keys),
            )


@contextmanager
def checking_keys() -> Iterator[None]:
    """PostgreSQL checks the new rows' foreign keys during the block, which must make no query.

    That is half of its work in an import, and would otherwise wait for the commit.
    """
    with connection.wrap_database_errors, connection.connection.pipeline():
        connection.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        connection.connection.execute("SET CONSTRAINTS ALL DEFERRED")
        yield


def _copy(model: type[Model], rows: Sequence[NamedTuple]) -> None:
    table, columns = model._meta.db_table, rows[0]._fields
    statement = f"COPY {table} ({_listed(columns)}) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.adapters.register_dumper(None, _IntegerArray)
        with cursor.copy(statement) as copy:
            copy.set_types(_types(model, columns))
            for row in rows:
                copy.write_row(row)


@cache
def _types(model: type[Model], columns: tuple[str, ...]) -> list[str]:
    types = {field.column: field.cast_db_type(connection) for field in model._meta.concrete_fields}
    return [str(types[column]) for column in columns]


def _analyze_if_doubled(table: str, key: str | None, added: int) -> None:
    # A foreign-key check would otherwise keep the plan that it made while the table was small.
    with connection.cursor() as cursor:
        cursor.execute("SELECT reltuples FROM pg_class WHERE oid = %s::regclass", [table])
        if added > cursor.fetchone()[0]:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {table} ({key})")


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)
