"""How soon a stored change is on the pages of many viewers, and how many renderings they share."""

import asyncio
import sys
import time
from datetime import UTC, datetime
from statistics import median, quantiles

from django.db import connection

from bench.harness import admin_session, serving
from bench.screens import fill
from bench.viewers import Viewer
from monitor.documents.validation import validated
from monitor.models import Run
from monitor.store.write import store
from tasker_site.database import database

TASKS, CHANGES = 2000, 20


def change(run: Run) -> float:
    attempt = {"started_at": datetime.now(UTC), "finished_at": datetime.now(UTC)}
    store(
        [
            validated(
                {
                    "scenario": run.scenario.name,
                    "key": run.key,
                    "tasks": [{"name": f"extra {time.time()}", "attempts": [attempt]}],
                }
            )
        ]
    )
    connection.close()
    return time.time()


async def measure(server: str, session: str, run: Run, address: str, viewers: int) -> str:
    crowd = [Viewer(server, session, address) for _ in range(viewers)]
    seen, watching = [it.seen for it in crowd], [asyncio.create_task(it.watch()) for it in crowd]
    await asyncio.sleep(1 + viewers / 10)
    stored = []
    for _ in range(CHANGES):
        stored.append(await asyncio.to_thread(change, run))
        await asyncio.sleep(1.3)
    for task in watching:
        task.cancel()
    # The commit comes a moment before `store` returns.
    delays = [
        next(at for at, as_of in its if as_of >= moment - 0.1) - moment for its in seen for moment in stored
    ]
    renderings = len({as_of for its in seen for _, as_of in its})
    times = f"median {median(delays):.2f} s, p95 {quantiles(delays, n=20)[-1]:.2f} s"
    return f"{times}, {renderings / CHANGES:.1f} renderings a change"


def main(crowd: int) -> None:
    fill(TASKS)
    run, session = Run.objects.select_related("scenario").get(state="running"), admin_session()
    panel = f"/monitor/?run={run.id}&task={run.tasks.earliest('id').id}"
    with serving() as server:
        for name, address in (
            ("Dashboard", "/"),
            ("Monitor with a panel", panel),
            ("run page", f"/runs/{run.id}/"),
        ):
            for viewers in 1, crowd:
                result = asyncio.run(measure(server, session, run, address, viewers))
                print(f"{name:22}{viewers:4} viewers: {result}", flush=True)


if __name__ == "__main__":
    with database():
        main(int(sys.argv[1]) if sys.argv[1:] else 50)
