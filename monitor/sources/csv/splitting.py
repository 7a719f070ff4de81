"""Finds the runs in rows that do not say which run they belong to."""

from datetime import datetime, timedelta

from monitor.sources.csv.rows import Row

SUCCEEDED = (None, "finished", "warning")


def split_into_runs(rows: list[Row]) -> list[list[Row]]:
    """A task that starts again after it succeeded shows a new run.

    That run begins after the longest idle gap between the two. Rows without times join the last run.
    """
    timed = sorted(((moment, row) for row in rows if (moment := row.start or row.end)), key=_order)
    gaps = _idle_gaps(timed)
    starts = [0]
    succeeded: dict[str, int] = {}
    for position, (moment, row) in enumerate(timed):
        earlier = succeeded.get(row.task, -1)
        if earlier >= starts[-1] and timed[earlier][0] < moment:
            # Of equal gaps the last, which takes the fewest rows from a run that is known to be one.
            starts.append(max(range(position, earlier, -1), key=gaps.__getitem__))
        if row.state in SUCCEEDED and row.end:
            succeeded[row.task] = position
    runs = [
        [row for _, row in timed[start:end]] for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]
    runs[-1] += [row for row in rows if not (row.start or row.end)]
    return runs


def _order(timed: tuple[datetime, Row]) -> tuple[datetime, str]:
    return timed[0], timed[1].task


def _idle_gaps(timed: list[tuple[datetime, Row]]) -> list[timedelta]:
    """For each row, how long nothing had run when it started; negative if something was running."""
    gaps = []
    busy_until = None
    for moment, row in timed:
        gaps.append(moment - (busy_until or moment))
        busy_until = max(busy_until or moment, row.end or moment)
    return gaps
