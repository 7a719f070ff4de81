"""Writes samples, and reads them thinned for a chart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from django.db import connection, transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from analytics.models import Sample, Series
from analytics.resources.schema import SampleDocument
from monitor.lib.postgres import as_tuple, fetch
from monitor.lib.refusals import Refusal, quote
from monitor.lib.topics import Topic, publish

CHART_POINTS = 500
LONGEST_GAP = 4  # times the intervals beside it; the line breaks at a longer one


@dataclass(frozen=True, slots=True)
class Line:
    source: str
    name: str
    unit: str
    x: list[float]
    y: list[float | None]


@transaction.atomic
def store_samples(samples: Sequence[SampleDocument], examples: bool = False) -> None:
    """A value replaces the one stored for its moment, so a request can be sent again."""
    ids, now = _series_ids(samples, examples), timezone.now()
    values: dict[tuple[int, datetime], float] = {}
    for number, it in enumerate(samples, 1):
        if (
            values.setdefault((ids[it["source"], it["series"]], it.get("at", now)), float(it["value"]))
            != it["value"]
        ):
            raise Refusal(
                f"sample {number}: its series already has another value for that time; give each its `at`"
            )
    keys = sorted(values)  # writers that lock in one order cannot deadlock
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO analytics_sample (series_id, at, value)"
            " SELECT * FROM unnest(%s::integer[], %s::timestamptz[], %s::float8[])"
            " ON CONFLICT (series_id, at) DO UPDATE SET value = excluded.value",
            [[series for series, _ in keys], [at for _, at in keys], [values[key] for key in keys]],
        )
    publish(Topic.SAMPLES)


def series_between(start: datetime, end: datetime) -> list[Series]:
    sampled = Sample.objects.filter(series=OuterRef("id"), at__range=(start, end))
    return list(Series.objects.filter(Exists(sampled)).order_by("source", "id"))


def lines(series: list[Series], start: datetime, end: datetime, origin: datetime) -> list[Line]:
    """In seconds since `origin`. Where samples are denser than the chart, each point is the highest."""
    if not series:
        return []
    rows = fetch(
        as_tuple,
        "SELECT id, points.* FROM unnest(%s::integer[]) id, LATERAL ("
        " SELECT date_part('epoch', min(at) - %s), max(value) FROM analytics_sample"
        " WHERE series_id = id AND at BETWEEN %s AND %s GROUP BY date_bin(%s, at, %s) ORDER BY 1) points",
        *([it.id for it in series], origin, start, end, (end - start) / CHART_POINTS, start),
    )
    points = defaultdict(list)
    for series_id, moment, value in rows:
        points[series_id].append((round(moment, 3), value))
    return [_line(it, sorted(points[it.id])) for it in series]


def _line(series: Series, points: list[tuple[float, float]]) -> Line:
    gaps = [0, 0, *(after[0] - before[0] for before, after in pairwise(points)), 0]
    line = Line(series.source, series.name, series.unit, [], [])
    for at, (moment, value) in enumerate(points):
        if 0 < LONGEST_GAP * max(gaps[at], gaps[at + 2]) < gaps[at + 1]:
            line.x.append(moment)
            line.y.append(None)
        line.x.append(moment)
        line.y.append(value)
    return line


def _series_ids(samples: Sequence[SampleDocument], examples: bool) -> dict[tuple[str, str], int]:
    units = {(it["source"], it["series"]): "" for it in samples}
    units |= {(it["source"], it["series"]): it["unit"] for it in samples if "unit" in it}
    candidates = Series.objects.filter(source__in={source for source, _ in units})
    stored = {(it.source, it.name): it for it in candidates}
    if missing := sorted(units.keys() - stored.keys()):
        new = [Series(source=key[0], name=key[1], unit=units[key], is_example=examples) for key in missing]
        Series.objects.bulk_create(new, ignore_conflicts=True)
        stored = {(it.source, it.name): it for it in candidates.all()}
    for sample in samples:
        series = stored[sample["source"], sample["series"]]
        if series.is_example != examples:
            raise Refusal(f"the series {quote(str(series))} holds example data; choose another source")
        if sample.get("unit", series.unit) != series.unit:
            units_named = f"{quote(series.unit)}, not {quote(sample['unit'])}"
            raise Refusal(f"the series {quote(str(series))} has the unit {units_named}")
    return {key: series.id for key, series in stored.items()}


def remove_example_series() -> None:
    Series.objects.filter(is_example=True).delete()
