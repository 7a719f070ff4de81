"""SQL Server Agent's job history, whose numbers are not what they seem, as an ordinary table."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from monitor.lib.refusals import Refusal
from monitor.lib.wording import count
from monitor.sources.csv.cells import read_number
from monitor.sources.csv.rows import Row
from monitor.sources.csv.table import Records, Table

OWN_COLUMNS = ("step_id", "step_name", "run_date", "run_time", "run_status")
STATUSES = {"0": "failed", "1": "succeeded", "2": "retry", "3": "cancelled", "4": "in progress"}
WHOLE_JOB = ("", "0", "(job outcome)")  # as a step's name or id
WENT_WRONG = ("error", "cancelled")


def in_plain_terms(table: Table, roles: Sequence[str], note: Callable[[str], None]) -> Table:
    """Any other table stays as it is."""
    duration = roles.index("hhmmss") if "hhmmss" in roles else _packed_duration(table, roles)
    if duration is None:
        return table
    note(f"its {table.header[duration]} is read as SQL Server Agent writes it: 14053 is 1:40:53")
    changes: dict[int | None, Callable[[str], str]] = {
        duration: _unpacked,
        table.position(["run_time"]): _unpacked,
        table.position(["run_status"]): lambda it: STATUSES.get(it, it),
    }

    def records() -> Records:
        for line, cells in table.rows():
            yield line, [changes[at](it) if at in changes else it for at, it in enumerate(cells)]

    step = table.position(["step_id", "step_name"])
    rows = table.rows() if step is not None else ()
    totals = {line for line, cells in rows if "".join(cells[step:][:1]).lower() in WHOLE_JOB}
    return replace(table, records=records, totals=totals)


def without_totals(rows: list[Row], table: Table, note: Callable[[str], None]) -> Iterator[Row]:
    """A job's total is no task. It stays only for what its steps do not tell."""
    steps = defaultdict(list)
    for row in sorted((it for it in rows if it.start and it.line not in table.totals), key=_start):
        steps[row.cells.get("task")].append(row)
    left_out = []
    for row in rows:
        if row.line not in table.totals or not (of_job := steps[row.cells.get("task")]):
            yield row
        elif row.state in WENT_WRONG and row.start and row.end and (rest := _untold(row, of_job)):
            yield rest
        else:
            left_out.append(row.line)
    if left_out:
        which = f"{count(len(left_out), 'row')}, from line {left_out[0]}"
        note(f"a job's total is no task, and is left out: {which}")


def _untold(total: Row, steps: list[Row]) -> Row | None:
    """Of a job that went wrong before its first step, or after its last."""
    assert total.end
    first = bisect_left(steps, _start(total), key=_start)
    own = steps[first : bisect_right(steps, total.end.timestamp(), key=_start)]
    if not own:
        return replace(
            total, task=steps[0].task, cells={"message": "The job ended before any step.", **total.cells}
        )
    end = own[-1].end
    return replace(total, start=min(end, total.end)) if end and own[-1].state not in WENT_WRONG else None


def _start(row: Row) -> float:
    return row.start.timestamp() if row.start else 0


def _packed_duration(table: Table, roles: Sequence[str]) -> int | None:
    if (at := table.position(["run_duration"])) is None or roles[at] != "duration":
        return None
    start = roles.index("started_at") if "started_at" in roles else at
    timed = (cells for _, cells in table.rows() if any(cells[start : start + 1]))  # a sum has no start
    numbers = {it for cells in timed if at < len(cells) and (it := _whole_number(cells[at])) is not None}
    misfit = next((it for it in numbers if it % 100 > 59 or it // 100 % 100 > 59), None)
    is_agent, longest = table.position(OWN_COLUMNS) is not None, max(numbers, default=0)
    if numbers and is_agent and misfit is None:
        return at
    if longest >= 100 and (is_agent or misfit is None):
        example = str(misfit or longest)
        raise Refusal(
            f"the run_duration '{example}' could be seconds, or {_unpacked(example)} as"
            " SQL Server Agent writes it. Say which with --column seconds=run_duration or hhmmss=run_duration"
        )
    return None


def _whole_number(text: str) -> int | None:
    with suppress(Refusal):
        return round(read_number(text, mark=None))
    return None


def _unpacked(text: str) -> str:
    if (number := _whole_number(text)) is None:
        return text
    return f"{number // 10_000:02}:{number // 100 % 100:02}:{number % 100:02}"
