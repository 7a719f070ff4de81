"""Makes up one run of an example, as a first-come scheduler would have run it."""

import heapq
import re
from collections import Counter
from datetime import datetime, timedelta
from random import Random
from typing import Any

from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from tasker_site.demo.scenarios import Example, Job

NAMESPACE = "examples"


def simulate(example: Example, key: str, start: datetime) -> RunDocument:
    """The same key gives the same run."""
    chance = Random(f"{example.name} {key}")
    pace = example.pace * chance.lognormvariate(0, 0.05)
    attempts: dict[str, list[dict[str, Any]]] = {job.name: [] for job in example.jobs}
    jobs = {job.name: job for job in example.jobs}
    queue = [job for job in example.jobs if not job.after]
    events: list[tuple[float, str, str]] = []  # when, what, which job
    in_use: Counter[str] = Counter()
    done: set[str] = set()
    now = chance.uniform(4, 12)

    def begin(job: Job) -> None:
        failed = chance.random() < job.fails
        crowding = max(in_use["all jobs"] / example.room, 1) ** 1.5
        began = now + chance.uniform(0.8, 2.2)
        ended = began + job.minutes * 60 * pace * crowding * chance.lognormvariate(0, 0.1) * (
            0.6 if failed else 1
        )
        times = {
            "started_at": start + timedelta(seconds=began),
            "finished_at": start + timedelta(seconds=ended),
        }
        outcome = "error" if failed else "warning" if job.warning else "finished"
        message = re.sub(
            "#", lambda _: str(chance.randrange(100, 99_999)), job.failure if failed else job.warning
        )
        attempts[job.name].append({**times, "outcome": outcome, "message": message})
        heapq.heappush(events, (ended, "failed" if failed else "finished", job.name))

    while True:
        admitted = []
        for job in list(queue):
            room = example.connections.get(job.connection, example.limit) - in_use[job.connection]
            if room > 0 and in_use["all jobs"] < example.limit:
                queue.remove(job)
                in_use.update(["all jobs", job.connection])
                admitted.append(job)
        for job in admitted:
            begin(job)
        if not events:
            return _document(example, key, start, attempts)
        now, event, name = heapq.heappop(events)
        if event == "backed off":
            queue.append(jobs[name])
            continue
        in_use.subtract(["all jobs", jobs[name].connection])
        if event == "finished":
            done.add(name)
            queue += [job for job in example.jobs if name in job.after and done.issuperset(job.after)]
        elif len(attempts[name]) < example.retry_limit:
            heapq.heappush(events, (now + example.backoff_seconds, "backed off", name))


def _document(
    example: Example, key: str, start: datetime, attempts: dict[str, list[dict[str, Any]]]
) -> RunDocument:
    tasks = [
        {
            "name": job.name,
            "after": list(job.after),
            "group": job.group,
            "connection": job.connection,
            "retry_limit": example.retry_limit,
            "backoff_seconds": example.backoff_seconds,
            "attempts": attempts[job.name],
        }
        for job in example.jobs
    ]
    return validated(
        {
            "scenario": example.name,
            "namespace": NAMESPACE,
            "key": key,
            "version": example.version,
            "planned_at": start,
            "started_at": start,
            "initiator": "schedule",
            "source_system": "example",
            "limit": example.limit,
            "connections": {name: {"limit": limit} for name, limit in example.connections.items()},
            "tasks": tasks,
        }
    )
