"""A scenario of three tasks in a row, ten minutes each, that starts at 01:00."""

from datetime import datetime
from random import Random

from monitor.models import Run
from monitor.store.write import store
from tests.builders import START, at, on_day, task

DAY = 86400


def night(day, lengths=(600, 600, 600), late=0, deadline="01:45", noise=0.0, **more):
    chance, tasks, clock = Random(day), [], late
    for name, after, length in zip(
        ("extract", "load", "mart"), ("", "extract", "load"), lengths, strict=True
    ):
        length *= chance.lognormvariate(0, noise)
        tasks.append(task(name, (clock, clock + length), after=after))
        clock += length
    milestone = {"name": "Mart", "tasks": ["mart"]} | ({"deadline": deadline} if deadline else {})
    return on_day(day, *tasks, **{"started_at": at(late), "milestones": [milestone], **more})


def history(days=10, **more):
    store([night(day, **more) for day in range(-days, 0)])


def explained(client, document, moment=None, **query):
    """`moment` is in seconds since 01:00 of day 0."""
    run_id = store([document])[0].id if isinstance(document, dict) else Run.objects.get(key=document).id
    return client.get(
        f"/api/v1/runs/{run_id}/explain/", query | ({} if moment is None else {"at": at(moment)})
    ).json()


def card(client, document, moment=None):
    """Its times in minutes since 01:00 of day 0."""
    (found,) = explained(client, document, moment)["milestones"]
    times = (
        "deadline",
        "reference_finish",
        "estimated_finish",
        "earliest",
        "latest",
        "latest_start",
        "fell_behind_at",
    )
    return found | {
        name: (datetime.fromisoformat(found[name]) - START).total_seconds() / 60
        for name in times
        if found[name]
    }
