"""A bulk import against a bare COPY of the same rows, and the bytes that a stored task takes."""

from statistics import median

from django.db import connection, transaction

from bench.graphs import run_document
from bench.harness import TABLES, as_lines, empty_tables, import_bytes, seconds, sql, verdict
from tasker_site.database import database

ROUNDS = 5
CASES = ((10_000, 6), (600, 100), (30, 2000), (1, 60_000))  # runs, and tasks in each


def dump_tables() -> dict[str, bytes]:
    dumps = {}
    with connection.cursor() as cursor:
        for table in TABLES:
            with cursor.copy(f"COPY {table} TO STDOUT") as copy:
                dumps[table] = b"".join(copy)
    return dumps


@transaction.atomic
def bare_copy(dumps: dict[str, bytes]) -> None:
    """The rows are ready as bytes, so this times PostgreSQL alone, with the same indexes and constraints."""
    with connection.cursor() as cursor:
        for table, rows in dumps.items():
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(rows)
            cursor.execute(f"ANALYZE {table} ({'run_id' if 'summary' in table else 'id'})")


def measure(runs: int, size: int) -> None:
    data = as_lines([run_document(size, number=number) for number in range(runs)])
    imports, copies = [], []
    for _ in range(ROUNDS):
        empty_tables()
        imports.append(seconds(lambda: import_bytes("runs.jsonl", data)))
        stored = sum(sql("SELECT pg_total_relation_size(%s)", table)[0][0] for table in TABLES)
        dumps = dump_tables()
        empty_tables()
        copies.append(seconds(lambda dumps=dumps: bare_copy(dumps)))
    tasks, ratio = runs * size, median(imports) / median(copies)
    print(
        f"{runs:>6,} runs of {size:>6,}: import {tasks / median(imports):,.0f} tasks/s,"
        f" COPY {tasks / median(copies):,.0f}, ratio {ratio:.2f} {verdict(ratio, 2.3)};"
        f" {stored / tasks:.0f} bytes a task {verdict(stored / tasks, 650)}"
    )


if __name__ == "__main__":
    with database():
        for case in CASES:
            measure(*case)
