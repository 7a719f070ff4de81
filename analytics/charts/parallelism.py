"""The parallelism chart, with resource use on its time axis: of one run, or across all scenarios."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from django.http import QueryDict
from django.utils import timezone

from analytics.charts.across import LONGEST_STRETCH, Across, load_across
from analytics.charts.curves import Band, Curves, curves_across, curves_of_run, parts_of, title_of
from analytics.charts.timeline import bands_of, findings_on, parts_by_interest
from analytics.explaining.explanation import Explanation, moment_of
from analytics.explaining.findings import Finding, load_note
from analytics.models import Series
from analytics.resources.store import lines, series_between
from monitor.analysis.limits import WHOLE, Part
from monitor.analysis.spans import common, joined, total
from monitor.documents.schedules import EARLY
from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.lib.refusals import Refusal
from monitor.store.teams import Team

HOURS = {"1": "The last hour", "6": "The last 6 hours", "24": "The last 24 hours", "168": "The last 7 days"}
DAY = timedelta(days=1)
SAMPLE_MARGIN = timedelta(seconds=60)  # so that a line reaches the edges
MOST_SERIES, MOST_PARTS, MOST_BARS = 6, 200, 300
SPANS = """
SELECT started_at, coalesce(finished_at, CASE WHEN stale_at <= now() THEN heard_at ELSE %s END)
FROM monitor_run WHERE id = ANY (%s) AND started_at IS NOT NULL
"""

Stretch = tuple[datetime, datetime]
Option = tuple[str, str, bool]  # its value, its words, and whether it is chosen


@dataclass
class Chart:
    stretch: Stretch
    data: dict[str, Any]
    parts: list[Option]
    findings: list[tuple[Explanation, Finding]]
    resources: list[Option] = field(default_factory=list)
    note: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.data["curves"].running.x or self.data["resources"] or self.data.get("runs"))

    @property
    def earlier(self) -> tuple[str, str]:
        start, end = self.stretch
        return _in_address(start - (end - start)), _in_address(start)

    @property
    def later(self) -> tuple[str, str] | None:
        start, end = self.stretch
        return (
            (_in_address(end), _in_address(end + (end - start)))
            if end + SAMPLE_MARGIN < timezone.now()
            else None
        )


def asked_stretch(query: QueryDict) -> Stretch | None:
    if not (query.get("from") and query.get("to")):
        hours = str(query.get("hours"))
        return (timezone.now() - timedelta(hours=int(hours)), timezone.now()) if hours in HOURS else None
    start, end = (moment_of(str(query[name]), name) for name in ("from", "to"))
    if not timedelta(milliseconds=1) <= end - start <= LONGEST_STRETCH:
        raise Refusal(f"`to` should lie after `from`, by {LONGEST_STRETCH.days} days at most")
    return start, end


def stretch_of(run_ids: Ids) -> Stretch:
    """Just enough to hold the runs, leaving out those that ended over a day before the last."""
    spans = fetch(as_tuple, SPANS, timezone.now(), run_ids)
    soon = timezone.now() + EARLY
    spans = [it for it in spans if it[1] <= soon] or spans  # the others' clocks are wrong
    end = max((end for _, end in spans), default=timezone.now())
    start = min((start for start, until in spans if until >= end - DAY), default=end - DAY)
    return min(max(start, end - LONGEST_STRETCH), end - timedelta(seconds=1)), end


def chart_of_run(explanation: Explanation, query: QueryDict, stretch: Stretch | None) -> Chart:
    run = explanation.run
    stretch = stretch or (run.origin, run.moment(max(run.duration, 0.01)))
    parts, proof = parts_by_interest(explanation)
    part = _chosen_part(parts, query, proof)
    window = run.offset(stretch[0]), min(run.offset(stretch[1]), run.duration)
    data = _data(
        run.origin, stretch, curves_of_run(explanation.scheduling, part, window), bands_of(explanation, part)
    )
    data["until"] = run.duration
    chart = Chart(
        stretch,
        data,
        _options(parts, part, "Whole run"),
        [(explanation, it) for it in explanation.findings],
        note=load_note(explanation.load),
    )
    return _with_resources(chart, run.origin, query)


def chart_across(explained: list[Explanation], query: QueryDict, stretch: Stretch) -> Chart:
    start, end = stretch
    across = load_across(start, end, explained, Team.of(query))
    parts = [WHOLE, *parts_of(run.summary for run in across.placed)]
    part, listed = _chosen_part(parts, query, WHOLE), {run.id for run in across.runs}
    explained = [it for it in explained if it.stored.row.id in listed]
    findings = [(it, finding) for it in explained for finding in findings_on(it, part)]
    bands = [band for it in explained for band in _bands_among_others(it, part, across, start)]
    until = (min(end, timezone.now()) - start).total_seconds()
    going = [run.end for run, row in zip(across.placed, across.runs, strict=True) if not row.finished_at]
    # Runs that are running were each read at a moment of their own, and must not seem to have stopped since.
    until = min([until, *(last - 2 for last in going if last > until - 2)])
    data = _data(start, stretch, curves_across(across.placed, part, (0, until)), bands)
    data |= {"until": until, "runs": _bars(across)}
    note = ""
    if not across.complete:
        note = "Too much ran to show it all: the earliest runs are left out. Zoom in to see them."
    elif len(listed) > len(explained):
        note = (
            f"The findings are of {len(explained)} of these {len(listed):,} runs. Choose a run for its own."
        )
    return _with_resources(
        Chart(stretch, data, _options(parts, part, "All tasks"), findings, note=note), start, query
    )


def _bands_among_others(explanation: Explanation, part: Part, across: Across, start: datetime) -> list[Band]:
    """The shape of one run can be marked on the curve of all only where little else was running."""
    own = explanation.stored.row.id
    others = joined(
        (placed.start, placed.end)
        for run, placed in zip(across.runs, across.placed, strict=True)
        if run.id != own and (part == WHOLE or part in parts_of([placed.summary]))
    )
    bands = bands_of(explanation, part, (explanation.run.origin - start).total_seconds())
    return [band for band in bands if total(common([band.span], others)) <= total([band.span]) / 4]


def _data(origin: datetime, stretch: Stretch, curves: Curves, bands: list[Band]) -> dict[str, Any]:
    return {
        "origin": origin.timestamp(),
        "zone": timezone.get_current_timezone_name(),
        "range": [(moment - origin).total_seconds() for moment in stretch],
        "curves": curves,
        "bands": bands,
    }


def _bars(across: Across) -> list[list[Any]]:
    if len(across.runs) > MOST_BARS:
        return []
    return [
        [run.id, run.scenario, run.key, run.state, round(placed.start, 3), round(placed.end, 3)]
        for run, placed in zip(across.runs, across.placed, strict=True)
    ]


def _with_resources(chart: Chart, origin: datetime, query: QueryDict) -> Chart:
    start, end = chart.stretch[0] - SAMPLE_MARGIN, chart.stretch[1] + SAMPLE_MARGIN
    choices = _resource_choices(series_between(start, end))
    chosen = str(query["resources"]) if query.get("resources") in choices else next(iter(choices), "")
    chart.resources = [(name, name, name == chosen) for name in choices]
    chart.data["resources"] = lines(choices.get(chosen, []), start, end, origin)
    return chart


def _resource_choices(series: list[Series]) -> dict[str, list[Series]]:
    """As many lines as can be told apart at once."""
    choices: dict[str, list[Series]] = {}
    for source, members in groupby(series, key=lambda it: it.source):
        its = list(members)
        for first in range(0, len(its), MOST_SERIES):
            choices[f"{source}, from {its[first].name}" if first else source] = its[
                first : first + MOST_SERIES
            ]
    return (
        {"All resources": series, **choices} if len(choices) > 1 and len(series) <= MOST_SERIES else choices
    )


def _chosen_part(parts: list[Part], query: QueryDict, default: Part) -> Part:
    return next((part for part in parts if _key(part) == query.get("part")), default)


def _options(parts: list[Part], chosen: Part, whole: str) -> list[Option]:
    shown = dict.fromkeys([*parts[:MOST_PARTS], chosen])
    return [(_key(part), whole if part == WHOLE else title_of(part), part == chosen) for part in shown]


def _key(part: Part) -> str:
    return "all" if part == WHOLE else ":".join(part)


def _in_address(moment: datetime) -> str:
    return timezone.localtime(moment).isoformat(timespec="seconds")
