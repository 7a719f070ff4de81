"""Lets a migration install the files in `sql/`."""

import re

from django.db.migrations import RunSQL

from monitor.lib.assets import DATA

DEFINITION = re.compile(r"^CREATE (FUNCTION|VIEW) (\w+)", re.MULTILINE)


def install(*names: str) -> list[RunSQL]:
    """Each file defines one function or view, which going back drops."""
    operations = []
    for name in names:
        text = (DATA / "sql" / f"{name}.sql").read_text(encoding="utf-8")
        ((kind, defined),) = DEFINITION.findall(text)
        operations.append(RunSQL(text, reverse_sql=f"DROP {kind} {defined}"))
    return operations
