"""Makes up one run of an example, as a first-come scheduler would have run it."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Any

from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from tasker_site.demo.scenarios import Example, Job

NAMESPACE = "examples"


@dataclass
class _Running:
    job: Job
    attempt: dict[str, Any]
    work_left: float


def simulate(example: Example, key: str, start: datetime) -> RunDocument:
    """The same key gives the same run."""
    chance = Random(f"{example.name} {key}")
    pace = example.pace * chance.lognormvariate(0, 0.05)
    attempts: dict[str, list[dict[str, Any]]] = {job.name: [] for job in example.jobs}
    queue = {job: 0.0 for job in example.jobs if not job.after}  # each with the earliest time of its start
    running: list[_Running] = []
    done: set[str] = set()
    now = 60 * example.late_minutes + chance.uniform(4, 12)

    def begin(job: Job) -> _Running:
        failed = chance.random() < job.fails or (job.fails_once and not attempts[job.name])
        message = re.sub(
            "#", lambda _: str(chance.randrange(100, 99_999)), job.failure if failed else job.warning
        )
        outcome = "error" if failed else "warning" if job.warning else "finished"
        began = start + timedelta(seconds=now + chance.uniform(0.8, 2.2))
        attempts[job.name].append({"started_at": began, "outcome": outcome, "message": message})
        work = job.minutes * 60 * pace * chance.lognormvariate(0, 0.1) * (0.6 if failed else 1)
        return _Running(job, attempts[job.name][-1], work)

    while queue or running:
        for job in [job for job, since in queue.items() if since <= now]:
            sharing = sum(it.job.connection == job.connection for it in running)
            if len(running) < example.limit and sharing < example.connections.get(
                job.connection, example.limit
            ):
                del queue[job]
                running.append(begin(job))
        crowding = max(len(running) / example.room, 1) ** 1.5
        step = min(
            [*(it.work_left * crowding for it in running), *(it - now for it in queue.values() if it > now)]
        )
        now += step
        for it in list(running):
            it.work_left -= step / crowding
            if it.work_left < 1e-6:
                running.remove(it)
                it.attempt["finished_at"] = start + timedelta(seconds=now)
                if it.attempt["outcome"] != "error":
                    done.add(it.job.name)
                    queue |= {
                        job: now
                        for job in example.jobs
                        if it.job.name in job.after and done.issuperset(job.after)
                    }
                elif len(attempts[it.job.name]) < example.retry_limit:
                    queue[it.job] = now + example.backoff_seconds
    return _document(example, key, start, attempts)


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
        | ({"sensor": True} if job.sensor else {})
        for job in example.jobs
    ]
    return validated(
        {
            "scenario": example.name,
            "namespace": NAMESPACE,
            "key": key,
            "version": example.version,
            "planned_at": start,
            "started_at": start + timedelta(minutes=example.late_minutes),
            "run_type": "scheduled",
            "owners": [example.owner],
            "initiator": "schedule",
            "source_system": "example",
            "limit": example.limit,
            "connections": {name: {"limit": limit} for name, limit in example.connections.items()},
            "tasks": tasks,
            "milestones": [
                {"name": name, "tasks": [task], "deadline": f"{start + timedelta(minutes=minutes):%H:%M}"}
                for name, task, minutes in example.milestones
            ],
            "schedule": f"{start.minute} {start.hour} * * *"
            if example.scheduled and example.milestones
            else "",
        }
    )
