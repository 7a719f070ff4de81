"""A start or an end that a crontab reports with one request."""

import json
import secrets
from typing import Any

from django.utils import timezone

from monitor.models import Job
from monitor.sources.commands.folding import fold
from monitor.sources.commands.reports import Report, keep
from monitor.store.names import lock_scenarios


def ping(names: dict[str, Any], ending: dict[str, Any] | None, output: str) -> int | None:
    """In a transaction. `names` and `ending` are fields of a `Report`. Gives the id of the run."""
    lock_scenarios([(names["namespace"], names["scenario"])], examples=False)
    now, started = timezone.now(), _still_open(names)
    own = {**names, "id": secrets.token_hex(16), "way": "ping", "number": 1, "at": now, "output": output}
    if ending is None:
        if started:
            _close(started, {"lost": True, "finished_at": now}, "")
        return _store(own | {"started_at": now})
    if started:
        return _close(started, ending | {"finished_at": now}, output)
    return _store(own | ending | {"finished_at": now})


def _still_open(names: dict[str, Any]) -> Job | None:
    same = {name: names[name] for name in ("namespace", "scenario", "task")}
    jobs = Job.objects.filter(way="ping", is_open=True, **same).order_by("-started_at")
    return next((it for it in jobs if json.loads(it.report)["key"] == names.get("key")), None)


def _close(job: Job, own: dict[str, Any], output: str) -> int | None:
    return _store(json.loads(job.report) | own | {"number": 2, "at": timezone.now(), "output": output})


def _store(fields: dict[str, Any]) -> int | None:
    keep(Report.model_validate(fields))
    return fold(Job.objects.get(id=fields["id"]))
