"""Made-up resource use that follows what the example runs were doing."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime
from random import Random

from analytics.resources.schema import SampleDocument
from monitor.documents.schema import RunDocument

HOST = "example host"


def samples_of(runs: Iterable[RunDocument], moments: Iterable[datetime]) -> Iterator[SampleDocument]:
    attempts = [attempt for run in runs for task in run["tasks"] for attempt in task["attempts"]]
    starts, ends = sorted(it["started_at"] for it in attempts), sorted(it["finished_at"] for it in attempts)
    for at in moments:
        running, chance = bisect_right(starts, at) - bisect_right(ends, at), Random(at.timestamp())
        percents = {
            "CPU": 4 + 11 * min(running, 6) - 2 * max(running - 6, 0) + chance.uniform(0, 5),
            "Memory": 31 + 4 * min(running, 14) + chance.uniform(0, 1.5),
            "I/O wait": min(running / 2 + 5 * max(running - 5, 0), 38) + chance.uniform(0, 2),
        }
        for name, value in percents.items():
            yield {"source": HOST, "series": name, "unit": "%", "at": at, "value": round(value, 1)}
