"""Talks to PostgreSQL where the ORM would be too slow, or cannot."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import starmap
from typing import Any, TypeVar

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import BooleanField, Expression, F, Func, Q, QuerySet, Value
from psycopg import ClientCursor, Connection, Cursor, adapters
from psycopg.pq import Format

Row = TypeVar("Row")
# Django's own loader parses times in Python, five times slower.
NATIVE_TIME_LOADER = adapters.get_loader(adapters.types["timestamptz"].oid, Format.TEXT)
FLOAT_LOADER = adapters.get_loader(adapters.types["float8"].oid, Format.TEXT)
ROWS_AT_ONCE = 2000
MOST_IDLE_CURSORS, LONGEST_KEPT = 100, 10_000  # of each connection; bytes of a query


class Ids(tuple[int, ...]):
    """Many ids as one argument. psycopg and the ORM would each take longer over them than PostgreSQL does."""

    @cached_property
    def text(self) -> str:
        return f"{{{','.join(map(str, self))}}}"

    def of(self, field: str) -> Q:
        """A condition for `filter`."""
        return is_among(field, Value(self.text))


def is_among(field: str, ids: Expression) -> Q:
    return Q(_IsAmong(F(field), ids))


class _IsAmong(Func):
    arg_joiner, template, output_field = " = ANY (", "%(expressions)s::bigint[])", BooleanField()


def fetch(row: Callable[..., Row], statement: str, *arguments: Any) -> list[Row]:
    """Gives each row's columns to `row`, in their order. A numeric arrives as a float, and jsonb as text."""
    return list(starmap(row, each_row(statement, *arguments)))


def execute(statement: str, *arguments: Any) -> None:
    """As `fetch`, for a statement that gives no rows."""
    with _executed(statement, arguments):
        pass


def each_row(statement: str, *arguments: Any) -> Iterator[tuple[Any, ...]]:
    """As `fetch`, without holding all the rows as Python objects at once."""
    with _executed(statement, arguments) as cursor:
        for _ in range(0, cursor.rowcount, ROWS_AT_ONCE):
            yield from cursor.fetchmany(ROWS_AT_ONCE)


@contextmanager
def _executed(statement: str, arguments: Iterable[Any]) -> Iterator[Cursor]:
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.ensure_connection()
    # A cursor that is given the very same statement again keeps its adapters, which halves a query's cost.
    idle = vars(database.connection).setdefault("tasker_idle_cursors", {})
    statement, cursor = idle.pop(statement, None) or (statement, _new_cursor(database.connection))
    wrapped = database.make_debug_cursor if database.queries_logged else database.make_cursor
    wrapped(cursor).execute(statement, [it.text if isinstance(it, Ids) else it for it in arguments])
    with database.wrap_database_errors:
        yield cursor
    cursor.pgresult.clear()
    if len(cursor._query.query) <= LONGEST_KEPT:  # it holds on to its last arguments
        idle[statement] = statement, cursor
    if len(idle) > MOST_IDLE_CURSORS:
        del idle[next(iter(idle))]


def _new_cursor(session: Connection) -> Any:
    cursor: Any = ClientCursor(session)
    cursor.adapters.register_loader("timestamptz", NATIVE_TIME_LOADER)
    cursor.adapters.register_loader("numeric", FLOAT_LOADER)
    return cursor


def fetch_rows(row: Callable[..., Row], rows: QuerySet[Any, Any]) -> list[Row]:
    """As `fetch`, for a `values_list`."""
    statement, arguments = rows.query.sql_with_params()
    return fetch(row, statement, *arguments)


def fetch_binary(statement: str, *arguments: Any) -> list[tuple[Any, ...]]:
    """For large `bytea` columns, which as text would travel in hexadecimal."""
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection) as cursor:
        return cursor.execute(statement, arguments, binary=True, prepare=False).fetchall()


def fetch_prepared(statement: str, arguments: Any) -> list[Any]:
    """For hot statements, which would take longer to plan than to run."""
    connection.ensure_connection()
    # A cursor that runs the same statement again keeps its adapters too.
    cursors: dict[str, Cursor] = vars(connection.connection).setdefault("tasker_cursors", {})
    cursor = cursors.get(statement) or cursors.setdefault(statement, Cursor(connection.connection))
    with connection.wrap_database_errors:
        return cursor.execute(statement, arguments, prepare=True).fetchall()


def as_tuple(*values: Any) -> tuple[Any, ...]:
    return values


def direct_connection(name: str) -> dict[str, Any]:
    """The settings of a connection that listens or holds a lock, which no pooler may stand before."""
    return {
        "conninfo": settings.TASKER_DIRECT_DATABASE_URL,
        "application_name": f"tasker {name}",
        "autocommit": True,
        # A server that has vanished sends no error, so the wait for it must end by itself.
        "connect_timeout": 10,
        "tcp_user_timeout": 15_000,
        "keepalives_idle": 10,
    }


def as_columns(rows: Iterable[Iterable[Any]]) -> list[list[Any]]:
    """As the arguments of `unnest`."""
    return [list(column) for column in zip(*rows, strict=True)]
