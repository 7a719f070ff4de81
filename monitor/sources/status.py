"""What the Sources page shows: each source's contact and errors."""

from collections.abc import Collection
from typing import Any

from django.db.models import Count, F, Prefetch, QuerySet
from django.utils import timezone

from monitor.documents.values import clean_message
from monitor.lib.composed import composed_once
from monitor.lib.postgres import as_columns, fetch
from monitor.lib.topics import Topic, publish
from monitor.models import Source, UnreadRun

MOST_UNREAD = 10
NOW_READ = """
    DELETE FROM monitor_unreadrun WHERE source_id = ANY (%s)
        AND (scenario, key) IN (SELECT * FROM unnest(%s::text[], %s::text[])) RETURNING id
"""


def sources() -> QuerySet[Source]:
    latest = UnreadRun.objects.order_by("-failed_at")[:MOST_UNREAD]
    return Source.objects.annotate(unread_count=Count("unread")).prefetch_related(
        Prefetch("unread", latest, to_attr="latest_unread")
    )


def stale_sources() -> list[Source]:
    return [source for source in _active_sources() if source.stale]


@composed_once
def _active_sources() -> QuerySet[Source]:
    return Source.objects.filter(active=True).order_by("name")


def record(source: Source, **fields: Any) -> None:
    """Does nothing to a source that an admin has changed since it was loaded."""
    turned = any(fields[name] != getattr(source, name) for name in fields.keys() & {"failing", "active"})
    for name, value in fields.items():
        setattr(source, name, value)
    Source.objects.filter(id=source.id, changed_at=source.changed_at).update(**fields)
    if turned:
        publish(Topic.SOURCES)


def record_error(source: Source, error: object, failing: bool = True, **fields: Any) -> None:
    record(source, failing=failing, error=clean_message(str(error)), error_at=timezone.now(), **fields)


def record_unread(source: Source, scenario: str, key: str, error: object) -> None:
    run = {"source": source, "scenario": clean_message(scenario), "key": clean_message(key)}
    outcome = {"error": clean_message(str(error)), "failed_at": timezone.now()}
    UnreadRun.objects.update_or_create(
        **run, defaults={**outcome, "failures": F("failures") + 1}, create_defaults=outcome
    )
    publish(Topic.SOURCES)


def record_read(sources: Collection[Source], runs: Collection[tuple[str, str]]) -> None:
    """`runs` are scenarios with keys."""
    if fetch(int, NOW_READ, [it.id for it in sources], *as_columns(runs)):
        publish(Topic.SOURCES)
