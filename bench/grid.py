"""What a scenario's grid marks in real histories.

Usage: python -m bench.grid FILE…
"""

import sys
from pathlib import Path

from analytics.scenarios.grid import Grid
from bench.harness import import_bytes
from monitor.models import Scenario
from monitor.models.runs import NEWEST_FIRST
from tasker_site.database import database


def report(scenario: Scenario) -> None:
    runs = list(scenario.runs.order_by(*NEWEST_FIRST))
    while not (grid := Grid(scenario, runs)).is_complete:
        pass
    cells = [cell for it in grid.runs for cell in it.column.cells.values() if cell.usual is not None]
    slow = [it for it in grid.runs if it.is_slow]
    marked = [(it.column.cells[it.culprits[0]], it) for it in slow if it.culprits]
    worst = sum(cell.excess == max(one.excess for one in it.column.cells.values()) > 0 for cell, it in marked)
    print(
        f"{scenario.name}: {sum(it.more > 0 for it in cells) / len(cells):.0%} of cells are slower."
        f" {len(slow)} of {len(runs)} runs are slow, and {len(marked)} have a task marked."
        f" In {worst} that is the cell which lost the most time."
    )


if __name__ == "__main__":
    with database():
        for path in map(Path, sys.argv[1:]):
            import_bytes(path.name, path.read_bytes())
        for scenario in Scenario.objects.order_by("name"):
            report(scenario)
