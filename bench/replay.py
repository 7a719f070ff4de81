"""What-if against real dbt runs.

Usage: python -m bench.replay SHOP [FOLDER…]
SHOP holds builds of one project as threads-1, -2, -4, -8 and threads-4-sped-up.
Every build below a FOLDER is replayed.
"""

import sys
from pathlib import Path

from analytics.whatif.answer import what_if
from analytics.whatif.parsing import Goal
from bench.harness import verdict
from monitor.importing.files import files_at
from monitor.importing.importer import Importer
from monitor.models import Run
from monitor.sources.context import Options
from tasker_site.database import database

CHANGES = {
    "threads-1": {"limit": ["1"]},
    "threads-2": {"limit": ["2"]},
    "threads-8": {"limit": ["8"]},
    "threads-4-sped-up": {"scale": ["fct_orders=0.5"]},
}


def alone(folder: Path) -> Run | None:
    """In a namespace of its own, so that it has no history."""
    runs = Importer(files_at([str(folder)], "dbt"), Options(namespace=str(folder)[-250:])).store("bench").runs
    return Run.objects.get(id=runs[0].id) if runs else None


def main(shop: Path, folders: list[Path]) -> None:
    base = alone(shop / "threads-4")
    for name, changes in CHANGES.items():
        real, answer = (
            alone(shop / name).duration,
            what_if(base, lambda kind, it=changes: it.get(kind, ()), Goal()),
        )
        off = 100 * (answer.predicted / real - 1)
        print(
            f"{name:20}{real:6.2f} s, predicted {answer.predicted:6.2f}: {off:+.1f}% {verdict(abs(off), 5)}"
        )
    for results in sorted(it for folder in folders for it in folder.rglob("run_results.json")):
        if run := alone(results.parent):
            answer = what_if(run, lambda kind: (), Goal())
            scheduling = answer.replay.scheduling
            span = max(node.end for node in scheduling.graph.nodes) - scheduling.first_start
            off = 100 * (answer.replayed - answer.actual) / span
            print(f"{results.parent.name:20}{run.task_count:4} tasks: {off:+.1f}% {verdict(abs(off), 5)}")


if __name__ == "__main__":
    with database():
        main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
