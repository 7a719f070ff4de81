from collections.abc import Callable
from typing import Any, TypeVar

from django.db import connection
from psycopg import Cursor, adapters
from psycopg.pq import Format

from monitor.tallies import timed

Row = TypeVar("Row")

# Django's own loader parses times in Python, five times slower.
NATIVE_TIME_LOADER = adapters.get_loader(adapters.types["timestamptz"].oid, Format.TEXT)
FLOAT_LOADER = adapters.get_loader(adapters.types["float8"].oid, Format.TEXT)


def fetch(row: Callable[..., Row], statement: str, *arguments: Any) -> list[Row]:
    """Gives each row's columns to `row`, in their order. A numeric arrives as a float, and jsonb as text."""
    with connection.cursor() as cursor:
        cursor.adapters.register_loader("timestamptz", NATIVE_TIME_LOADER)
        cursor.adapters.register_loader("numeric", FLOAT_LOADER)
        cursor.execute(statement, arguments)
        return [row(*values) for values in cursor.fetchall()]


def fetch_binary(statement: str, *arguments: Any) -> list[tuple[Any, ...]]:
    """For large `bytea` columns, which as text would travel in hexadecimal."""
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection) as cursor:
        return cursor.execute(statement, arguments, binary=True, prepare=False).fetchall()


def fetch_prepared(statement: str, arguments: Any) -> list[Any]:
    """For hot statements, which would take longer to plan than to run."""
    connection.ensure_connection()
    with connection.wrap_database_errors, Cursor(connection.connection) as cursor:
        return cursor.execute(statement, arguments, prepare=True).fetchall()


def call(row: Callable[..., Row], function: str, *arguments: object) -> list[Row]:
    with timed(function):
        return fetch(row, f"SELECT * FROM {function}({', '.join(['%s'] * len(arguments))})", *arguments)


def as_tuple(*values: Any) -> tuple[Any, ...]:
    return values
