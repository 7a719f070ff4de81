"""Set-based writes of plain rows."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db import connection
from django.db.models import Model

SHARP_GROWTH = 1000


def reserve_ids(model: type[Model], count: int) -> list[int]:
    if not count:
        return []
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT array(SELECT nextval((SELECT pg_get_serial_sequence(%s, 'id')::regclass))"
            " FROM generate_series(1, %s))",
            [model._meta.db_table, count],
        )
        ids: list[int] = cursor.fetchone()[0]
    return ids


def insert(model: type[Model], rows: Sequence[NamedTuple]) -> None:
    if rows:
        _copy(model._meta.db_table, model, rows)
    if len(rows) >= SHARP_GROWTH:
        _analyze_if_doubled(model._meta.db_table, model._meta.pk.column, len(rows))


def update(model: type[Model], rows: Sequence[NamedTuple], matching: Sequence[str] = ("id",)) -> None:
    if not rows:
        return
    table, columns = model._meta.db_table, rows[0]._fields
    changes = ", ".join(f'"{column}" = new."{column}"' for column in columns if column not in matching)
    same = " AND ".join(f'old."{column}" = new."{column}"' for column in matching)
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMP TABLE changed AS SELECT {_listed(columns)} FROM {table} WITH NO DATA")
        _copy("changed", model, rows)
        # Without statistics the planner would take a few rows for many, and scan the whole table.
        cursor.execute(f"ANALYZE changed ({_listed(matching)})")
        cursor.execute(f"UPDATE {table} AS old SET {changes} FROM changed AS new WHERE {same}")
        cursor.execute("DROP TABLE changed")


def _copy(table: str, model: type[Model], rows: Sequence[NamedTuple]) -> None:
    columns = rows[0]._fields
    types = {field.column: field.cast_db_type(connection) for field in model._meta.concrete_fields}
    statement = f"COPY {table} ({_listed(columns)}) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        copy.set_types([types[column] for column in columns])
        for row in rows:
            copy.write_row(row)


def _analyze_if_doubled(table: str, key: str | None, added: int) -> None:
    # A foreign-key check would otherwise keep the plan that it made while the table was small.
    with connection.cursor() as cursor:
        cursor.execute("SELECT reltuples FROM pg_class WHERE oid = %s::regclass", [table])
        if added > cursor.fetchone()[0]:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {table} ({key})")


def _listed(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)
