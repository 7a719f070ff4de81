"""What ten times the tasks cost, to import and to explain."""

import json
from statistics import median

from analytics.api.explain_json import as_json
from analytics.explaining.explanation import explain
from analytics.links.impact import Impact
from analytics.milestones.outlook import outlook
from bench.graphs import SHAPES, run_document
from bench.harness import as_lines, empty_tables, import_bytes, seconds, verdict
from monitor.models import Run
from monitor.store.read import load_run
from tasker_site.database import database

ROUNDS = 7
SMALL, LARGE = 2000, 20_000


def one_round(data: bytes) -> tuple[float, float]:
    empty_tables()
    importing = seconds(lambda: import_bytes("run.json", data))
    run_id = Run.objects.get().id
    return importing, seconds(
        lambda: json.dumps(as_json(explain(run := load_run(run_id)), outlook(run), {}, Impact()))
    )


def measure(shape: str) -> None:
    files = [as_lines([run_document(size, shape)]) for size in (SMALL, LARGE)]
    rounds = [[one_round(data) for data in files] for _ in range(ROUNDS)]
    for step, name in enumerate(("import", "explain")):
        small, large = (median(times[size][step] for times in rounds) for size in (0, 1))
        ratio = large / small
        print(f"{shape:12}{name:8}{small:.3f} s, {large:.3f} s: {ratio:.1f}× {verdict(ratio, 12)}")


if __name__ == "__main__":
    with database():
        for shape in SHAPES:
            measure(shape)
