import json
import random
from itertools import count

from django.db import transaction

from monitor.models import Run, Source
from monitor.sources.openlineage.folding import fold_pending
from monitor.store.read import load_run
from tests.builders import at

NAMESPACES = (f"n{number}" for number in count())


def event(kind, job, seconds, run=None, parent=None, reads="", writes="", **facets):
    if parent:
        facets["parent"] = {"job": {"namespace": "default", "name": parent}, "run": {"runId": f"{parent}-1"}}
    return {
        "eventType": kind,
        "eventTime": at(seconds),
        "run": {"runId": run or f"{job}-1", "facets": facets},
        "job": {"namespace": "default", "name": job},
        "inputs": [{"namespace": "db", "name": name} for name in reads.split()],
        "outputs": [{"namespace": "db", "name": name} for name in writes.split()],
    }


def ran(job, start, end, outcome="COMPLETE", **more):
    return [event("START", job, start, **more), event(outcome, job, end, **more)]


def send(client, body, query="", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body)
    return client.post(f"/api/v1/lineage{query}", data, content_type="application/json", headers=headers)


def after_sending(client, batches):
    """The runs that they give, if each batch is shown before the next comes."""
    namespace = next(NAMESPACES)
    with transaction.atomic():
        for batch in batches:
            assert send(client, batch, f"?namespace={namespace}").status_code == 200
            fold_pending()
        assert not Source.objects.get().unread.exists()
        runs = Run.objects.filter(scenario__namespace=namespace).order_by("key", "scenario__name")
        exports = [load_run(run.id).exported() | {"namespace": ""} for run in runs]
        transaction.set_rollback(True)
    return exports


def shuffled(events, seed, batches):
    dice = random.Random(seed)
    twice = dice.sample(events * 2, 2 * len(events))
    cuts = sorted(dice.sample(range(len(twice)), min(batches, len(twice))))
    return [twice[first:last] for first, last in zip([0, *cuts], [*cuts, None], strict=True)]
