from analytics.explaining.explanation import explain
from monitor.following.airflow import Mirror
from monitor.following.following import sync_once
from monitor.following.saving import source_of_command
from monitor.lib.wording import plain
from monitor.models import Run, Source
from monitor.sources.airflow.client import Client
from monitor.sources.airflow.credentials import credentials_for
from monitor.store.read import load_run
from tests.airflow import recorded_events
from tests.builders import by_name, file, imported


def sync(airflow, pauses=None, since=None, namespace="default", dags=(), tags=()):
    """Gives the keys of the runs that it wrote. Pauses are noted, not taken."""
    written = []
    source = source_of_command(airflow.url, since, namespace, "AIRFLOW", list(dags), list(tags))
    sync_once(source, lambda it: written.append(it.key), ([] if pauses is None else pauses).append)
    return written


def mirror_of(airflow):
    source = Source.objects.get_or_create(name="prod", url=airflow.url)[0]
    return Mirror(source, Client(airflow.url, credentials_for(airflow.url, "AIRFLOW"), lambda seconds: None))


def import_events(events, **options):
    return imported(
        file("events.json", recorded_events(events) if isinstance(events, str) else events), **options
    )


def stored(key, namespace="default"):
    return load_run(Run.objects.get(key=key, scenario__namespace=namespace).id)


def tasks(key, namespace="default"):
    return by_name(stored(key, namespace).document)


def path(key, namespace="default", target=None):
    return {link.step.task.name: link for link in explain(stored(key, namespace), target).path.links}


def headline(key, namespace="default"):
    return plain(explain(stored(key, namespace)).diagnosis[0])
