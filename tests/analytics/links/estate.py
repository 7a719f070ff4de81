"""Replays a real estate: ingest → transform, with dbt inside → publish → reporting, every three minutes."""

import gzip
import json
from datetime import UTC, datetime, time, timedelta

from monitor.models import Run, Scenario
from monitor.store.setting_deadlines import set_deadlines
from tests.builders import ROOT, file, report_of

SAMPLES = ROOT / "tests/samples/estate"
DAY = datetime.now(UTC).date() + timedelta(days=1)  # so that nothing is stale by the database's clock


def clock(text):
    return datetime.combine(DAY, time.fromisoformat(text), UTC)


def _text(path):
    return gzip.decompress(path.read_bytes()).decode().replace("2026-12-31", str(DAY))


def run_of(scenario, cycle):
    """The first that began in the cycle."""
    runs = Run.objects.filter(scenario__name=scenario, listed_at__gte=clock(cycle))
    return runs.select_related("scenario").earliest("listed_at")


class Estate:
    def __init__(self, watch):
        self.watch = watch
        lines = [line for it in SAMPLES.glob("*.events.jsonl.gz") for line in _text(it).splitlines()]
        self.events = [(datetime.fromisoformat(it["eventTime"]), it) for it in map(json.loads, lines)]
        self.artifacts = [
            (
                datetime.fromisoformat(json.loads(results)["metadata"]["generated_at"]),
                results,
                _text(manifest),
            )
            for manifest in SAMPLES.glob("dbt/*/manifest.json.gz")
            for results in [_text(manifest.with_name("run_results.json.gz"))]
        ]
        self.told = clock("11:05")

    def until(self, text):
        """Tells the console of all that had happened by then. Gives the kinds of the new alerts."""
        since, self.told = self.told, clock(text)
        self.watch.stop_at(self.told)
        if events := [it for at, it in self.events if since < at <= self.told]:
            report_of(file("events.json", events))
        for at, results, manifest in sorted(self.artifacts):
            if since < at <= self.told:
                report_of(file("run_results.json", results), file("manifest.json", manifest))
        return self.watch()

    def set_deadline(self, deadline="+2m10s"):
        milestone = {"name": "Report", "tasks": ["send_report"], "deadline": deadline}
        set_deadlines([Scenario.objects.get(name="reporting")], {}, [milestone], "tester")
        self.watch()
