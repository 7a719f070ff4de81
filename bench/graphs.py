"""Made-up runs of a chosen size and shape."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from heapq import heapreplace
from random import Random
from typing import Any

START = datetime(2026, 3, 14, 1, tzinfo=UTC)
LAYER = 40
LIMIT = 32

Shape = Callable[[int, Random], list[int]]
SHAPES: dict[str, Shape] = {
    "sparse": lambda at, chance: chance.sample(range(max(at - 200, 0), at), min(at, 2)),
    "chain": lambda at, chance: [at - 1] if at else [],
    "full layers": lambda at, chance: list(range(max(at // LAYER - 1, 0) * LAYER, at // LAYER * LAYER)),
}


def run_document(
    tasks: int, shape: str = "sparse", number: int = 0, start: datetime | None = None, pace: float = 1
) -> dict[str, Any]:
    """Tasks start in order, as soon as their parents and a limit allow. One in fifty is tried twice."""
    graph, chance = Random(1), Random(number)
    start = start or START + timedelta(hours=number)
    slots, ends, documents = [0.0] * LIMIT, [], []

    def attempt(began: float, length: float) -> dict[str, str]:
        times = (start + timedelta(seconds=offset) for offset in (began, began + length))
        return dict(zip(("started_at", "finished_at"), map(datetime.isoformat, times), strict=True))

    for at in range(tasks):
        parents = SHAPES[shape](at, graph)
        began, length = (
            max([slots[0], *(ends[parent] for parent in parents)]) + 0.05,
            pace * chance.uniform(1, 30),
        )
        attempts = []
        if chance.random() < 0.02:
            attempts.append(attempt(began, 2) | {"outcome": "error", "message": "deadlock detected"})
            began += 4
        ends.append(began + length)
        heapreplace(slots, began + length)
        documents.append(
            {
                "name": f"build_table_{at:06}",
                "after": [f"build_table_{parent:06}" for parent in parents],
                "group": f"stage_{at % 5}",
                "attempts": [*attempts, attempt(began, length)],
            }
        )
    return {"scenario": f"{shape} {tasks}", "key": f"run-{number}", "limit": LIMIT, "tasks": documents}
