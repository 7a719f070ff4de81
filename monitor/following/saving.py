"""Creates and changes sources, under the same rules for the admin and for `tasker sync`."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Source
from monitor.sources.airflow.credentials import PREFIX, checked_url, credentials_for, origin

SCOPE = {"url", "public_url", "namespace", "dags", "tags", "since"}


def check_credentials(source: Source) -> None:
    """One server's credentials must not go to another because a field was left at its default."""
    if not PREFIX.fullmatch(source.credentials):
        raise Refusal("the credentials' prefix should be AIRFLOW, or such as AIRFLOW_TEST")
    others = Source.objects.filter(kind="airflow", credentials=source.credentials).exclude(id=source.id)
    for other in others if source.kind == "airflow" else ():
        if origin(other.url) != origin(source.url):
            raise Refusal(
                f"{source.credentials}_* are the credentials of the source {other.name}, on another server;"
                " give this one its own, such as AIRFLOW_TEST"
            )


def check_namespace(source: Source) -> None:
    """Scheduled runs have the same ids in every Airflow, so two would overwrite each other."""
    others = Source.objects.filter(kind="airflow", namespace=source.namespace).exclude(id=source.id)
    for other in others:
        if other.link != source.link and other.url != source.url:
            raise Refusal(
                f"the source {other.name} fills the namespace {source.namespace} from {other.url};"
                " use that address, or another namespace"
            )


@transaction.atomic
def save(source: Source, changed: set[str]) -> None:
    """Leaves alone what the follower writes, unless there are now other runs to read."""
    source.changed_at = timezone.now()
    if source.id is None:
        source.save()
    else:
        source.save(update_fields=[*changed, "changed_at"])
    if changed & SCOPE:
        source.unread.all().delete()
        Source.objects.filter(id=source.id).update(history_until=None, history_read=False)
    publish(Topic.SOURCES)


def source_of_command(
    url: str, since: datetime | None, namespace: str, credentials: str, dags: list[str], tags: list[str]
) -> Source:
    """The same command finds the same source again, and so goes on from its last poll."""
    url, dags, tags = checked_url(url), sorted(set(dags)), sorted(set(tags))
    choice = ", ".join([*dags, *(f"tag {tag}" for tag in tags)])
    name = url.partition("://")[2] + (f" ({choice})" if choice else "")
    name = (name if namespace == "default" else f"{namespace}: {name}")[:250]
    source = Source.objects.filter(kind="sync", name=name).first() or Source(kind="sync", name=name)
    source.url, source.namespace, source.credentials = url, namespace, credentials
    source.dags, source.tags, source.since, source.active = dags, tags, since, False
    # Runs that are stored cost nothing but their line in a list, so the history is always gone through.
    source.history_until, source.history_read = None, False
    try:
        for field in "url", "namespace", "dags", "tags":
            Source._meta.get_field(field).clean(getattr(source, field), source)  # type: ignore[union-attr]
    except ValidationError as error:
        raise Refusal(f"{field}: {' '.join(error.messages)}") from None
    check_credentials(source)
    check_namespace(source)
    credentials_for(url, credentials)
    source.save()
    return source
