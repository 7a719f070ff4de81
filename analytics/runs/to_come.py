"""A run that is expected, and has yet to appear."""

from copy import copy
from datetime import datetime

from django.utils import timezone

from monitor.documents.defaults import BEFORE_ALL, default_date
from monitor.documents.rewind import rewound
from monitor.store.read import StoredRun


def run_to_come(latest: StoredRun, planned_at: datetime) -> StoredRun:
    """A run like the scenario's latest, in which nothing has happened. The links were that run's own."""
    document = rewound(latest.document, BEFORE_ALL).copy()
    document["planned_at"] = planned_at
    document.pop("triggered_by", None)
    document.pop("inside", None)
    row = copy(latest.row)
    row.id, row.state, row.started_at, row.finished_at, row.stale_at = 0, "waiting", None, None, None
    row.run_type, row.end_inferred, row.scheduled_for, row.task_states = "scheduled", False, None, {}
    row.planned_at, row.listed_at, row.date = planned_at, timezone.now(), default_date(document)
    return StoredRun(row, document, {}, latest.named_ids, set())
