"""SQL Server Agent's job history, whose numbers are not what they seem, as an ordinary table."""

import re
from collections.abc import Callable
from dataclasses import replace

from monitor.refusals import Refusal, quote
from monitor.sources.csv.cells import NOTHING
from monitor.sources.csv.table import Records, Table
from monitor.wording import count

PACKED = re.compile(r"(\d*)([0-5]\d)([0-5]\d)")  # 14053 is 1:40:53
OWN_COLUMNS = ("step_id", "step_name", "run_date", "run_time", "run_status", "job_name")
STATUSES = {"0": "failed", "1": "succeeded", "2": "retry", "3": "cancelled", "4": "in progress"}
WHOLE_JOB = ("", "0", "(job outcome)")  # as a step's name or id


def in_plain_terms(table: Table, needs_duration: bool, note: Callable[[str], None]) -> Table:
    """Any other table stays as it is."""
    if (duration := table.position(["run_duration"])) is None:
        return table
    values = {it for it in table.column(duration) if it.lower() not in NOTHING}
    if not (values and all(PACKED.fullmatch(it.zfill(4)) for it in values)):
        return table
    if table.position(OWN_COLUMNS) is None:
        if (
            needs_duration
            and table.position(["duration"]) is None
            and int(longest := max(values, key=int)) >= 100
        ):
            raise Refusal(
                f"the run_duration {quote(longest)} could be seconds, or {_unpacked(longest)} as"
                " SQL Server Agent writes it; call the column Duration (s), or export the job_name too"
            )
        return table
    note("it is read as SQL Server Agent's history, in which a run_duration of 14053 is 1:40:53")
    totals = _totals(table)
    if totals:
        note(
            f"a job's total is no task, and is left out: {count(len(totals), 'row')}, from line {min(totals)}"
        )
    changes: dict[int | None, Callable[[str], str]] = {
        duration: _unpacked,
        table.position(["run_time"]): _unpacked,
        table.position(["run_status"]): lambda it: STATUSES.get(it, it),
    }

    def records() -> Records:
        for line, cells in table.rows():
            if line not in totals:
                yield line, [changes[at](it) if at in changes else it for at, it in enumerate(cells)]

    return replace(table, records=records)


def _unpacked(text: str) -> str:
    found = PACKED.fullmatch(text.zfill(6)) if text else None
    return ":".join(found.groups()) if found else text


def _totals(table: Table) -> set[int]:
    """Where an export has no steps of a job, its total is all that there is to show."""
    job, step = (
        table.position(["job_name", "job", "name", "job_id"]),
        table.position(["step_id", "step_name"]),
    )
    totals, with_steps = {}, set()
    for line, cells in table.rows() if step is not None else ():
        cell = dict[int | None, str](enumerate(cells))
        if cell.get(step, "").lower() in WHOLE_JOB:
            totals[line] = cell.get(job)
        else:
            with_steps.add(cell.get(job))
    return {line for line, its_job in totals.items() if its_job in with_steps}
