"""Finds the stored runs that are a table's runs under other keys.

A key that is worked out from the first start changes with that start, and with the time zone.
"""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.documents.schema import TaskDocument
from monitor.sources.context import Context
from monitor.sources.csv.rows import Row
from monitor.sources.csv.splitting import NEARLY, NIGHTLY
from monitor.sources.stored import RunSpan, Tries

ZONES_APART = timedelta(hours=27)


class Placed(NamedTuple):
    key: str
    rows: list[Row]
    rivals: list[RunSpan]


def placed(scenario: str, runs: dict[str, list[Row]], keyed: bool, context: Context) -> Iterator[Placed]:
    """An export that begins or ends within a stored run takes that run's key."""
    zone, replacing = ZoneInfo(context.options.timezone or "UTC"), context.options.conflicts == "replace"
    spans = {key: span for key, rows in runs.items() if (span := _span(key, rows, zone))}
    stored = _Neighbours(scenario, list(spans.values()), context)
    near = {
        key: [
            it
            for it in stored.near(span, any(row.in_zone for row in runs[key]))
            # The file's other runs answer for their own keys.
            if it.key not in runs or not (keyed or replacing or key in stored.keys)
        ]
        for key, span in spans.items()
    }
    moved = {} if keyed else stored.beside_new_ones(spans)
    wanted = {it.key for its in (*near.values(), moved.values()) for it in its}
    tries = context.stored.tries(context.namespace, scenario, wanted)
    first, last = (pick((it.start for it in spans.values()), default=None) for pick in (min, max))
    taken = set(runs)
    for key, rows in runs.items():
        ours = (
            {(row.task, row.start): row.end for row in rows if row.start}
            if near.get(key) or key in moved
            else {}
        )
        is_new = key not in stored.keys
        rivals = [
            it for it in near.get(key, ()) if _is_the_same(spans[key], ours, it, tries[it.key], keyed, is_new)
        ]
        if not rivals and (other := moved.get(key)) and first and last:
            rivals = [other] if _has_moved(ours, tries[other.key], first < other.start < last) else []
        may_join = is_new and not (keyed or replacing) and len(rivals) == 1 and rivals[0].key not in taken
        if may_join and ours.keys() & tries[rivals[0].key].keys():
            taken.add(rivals[0].key)
            yield Placed(rivals[0].key, rows, [])
        else:
            yield Placed(key, rows, rivals)


class UnderWay(NamedTuple):
    """The part of a stored run that lies before an export, as when that was cut at midnight."""

    key: str
    rows: list[Row]
    tasks: list[TaskDocument]  # for a file that replaces the rest


def run_under_way(scenario: str, rows: list[Row], context: Context) -> UnderWay | None:
    start, task = min(((row.start, row.task) for row in rows if row.start), default=(None, ""))
    if not (start and (stored := context.stored.run_before(context.namespace, scenario, start))):
        return None
    tries = [(it["name"], attempt) for it in stored["tasks"] for attempt in it["attempts"]]
    # Unless the file shares an attempt with it, a task that starts again is not taken for a retry.
    is_shared = any((name, it.get("started_at")) == (task, start) for name, it in tries)
    earlier = [
        Row(
            0,
            name,
            {},
            it.get("outcome", "running") if is_shared else None,
            began,
            it.get("finished_at", began),
        )
        for name, it in tries
        if (began := it.get("started_at", start)) < start
    ]
    ends, own = {row.task: row.end or start for row in earlier}, {row.task for row in rows}
    is_corrected = any(row.start and row.task in ends and row.start < ends[row.task] for row in rows)
    if not earlier or task in ends or is_corrected or start - max(ends.values()) > NEARLY * NIGHTLY:
        return None
    if context.options.conflicts == "replace" and not context.stored.run(
        context.namespace, scenario, stored["key"]
    ):
        # A task that the file has nowhere may be the very row that was wrong.
        kept = [it for it in stored["tasks"] if it["name"] in ends]
        return UnderWay(stored["key"], earlier, kept) if ends.keys() <= own else None
    related = ends.keys() & own or context.stored.have_run_together(
        context.namespace, scenario, list(ends), [task]
    )
    return UnderWay(stored["key"], earlier, []) if related else None


class _Neighbours:
    def __init__(self, scenario: str, spans: list[RunSpan], context: Context) -> None:
        self._runs: list[RunSpan] = []
        if spans:
            since, until = min(it.start for it in spans), max(it.end for it in spans)
            self._runs = context.stored.spans(
                context.namespace, scenario, since - ZONES_APART, until + ZONES_APART
            )
        self.keys = {it.key for it in self._runs}
        self._busy_until = list(accumulate((it.end for it in self._runs), max))
        self._by_clock = {_on_the_clock(it): it for it in self._runs}

    def near(self, span: RunSpan, in_zone: bool) -> list[RunSpan]:
        """Those that ran at the same time, or at the same time on the clock of another zone."""
        first = bisect_right(self._busy_until, span.start - timedelta.resolution)
        last = bisect_right(self._runs, span.end, key=lambda it: it.start)
        found = {it for it in self._runs[first:last] if it.end >= span.start}
        if in_zone and (twin := self._by_clock.get(_on_the_clock(span))):
            found.add(twin)
        return sorted(it for it in found if it.key != span.key)

    def beside_new_ones(self, spans: dict[str, RunSpan]) -> dict[str, RunSpan]:
        """By the key of a new run, a stored one that the file lacks, much nearer to it than its next."""
        starts = sorted(it.start for it in spans.values())
        if len(starts) < 2 or not any(starts[0] <= it.start <= starts[-1] for it in self._runs):
            return {}
        pairs = *pairwise(starts), *pairwise(it.start for it in self._runs)
        reach, found = min(NIGHTLY, *(after - before for before, after in pairs)) / 2, {}
        lacking = [it for it in self._runs if it.key not in spans]
        for span in (it for it in spans.values() if it.key not in self.keys):
            at = bisect_right(lacking, span.start, key=lambda it: it.start)
            for other in lacking[max(at - 1, 0) : at + 1]:
                if abs(other.start - span.start) < reach:
                    found[span.key] = other
        return found


def _has_moved(ours: Tries, theirs: Tries, is_covered: bool) -> bool:
    """A file that covers its time would have listed it. Outside that time, all its lengths must agree."""
    lengths, others = (
        {task: end and end - start for (task, start), end in it.items()} for it in (ours, theirs)
    )
    common = lengths.keys() & others.keys()
    return bool(common) and (is_covered or all(lengths[it] == others[it] for it in common))


def _is_the_same(
    span: RunSpan, ours: Tries, other: RunSpan, theirs: Tries, keyed: bool, is_new: bool
) -> bool:
    shift = span.start - other.start if _on_the_clock(span) == _on_the_clock(other) else timedelta()
    shared = sum((task, start - shift) in theirs for task, start in ours)
    if keyed:  # runs with keys of their own may well run side by side
        alike = sum(
            theirs.get((task, start - shift), start) == (end and end - shift)
            for (task, start), end in ours.items()
        )
        return 2 * alike > max(len(ours), len(theirs))
    overlaps = span.start < other.end and other.start < span.end
    return shared > 0 or (is_new and overlaps and bool({it[0] for it in ours} & {it[0] for it in theirs}))


def _span(key: str, rows: list[Row], zone: ZoneInfo) -> RunSpan | None:
    moments = [it for row in rows for it in (row.start, row.end) if it]
    return RunSpan(key, min(moments), max(moments), zone.key) if moments else None


def _on_the_clock(span: RunSpan) -> datetime:
    return span.start.astimezone(ZoneInfo(span.zone or "UTC")).replace(tzinfo=None)
