from analytics.explaining.explanation import explain
from monitor.lib.wording import plain
from monitor.models import Run
from monitor.sources.airflow.follower import AirflowFollower
from monitor.sources.airflow.settings import AirflowForm
from monitor.sources.following import sync_once
from monitor.store.read import load_run
from tests.airflow import recorded_events
from tests.builders import by_name, file, imported, saved_source


def sync(airflow, pauses=None, since=None, namespace="default", dags=(), tags=()):
    """Gives the keys of the runs that it wrote. Pauses are noted, not taken."""
    written = []
    source = AirflowForm.of_command(
        airflow.url, {"dags": dags, "tags": tags}, since=since, namespace=namespace, credentials="AIRFLOW"
    )
    sync_once(source, lambda it: written.append(it.key), ([] if pauses is None else pauses).append)
    return written


def mirror_of(airflow):
    source = saved_source(url=airflow.url)
    return AirflowFollower(source, lambda seconds: None, lambda receipt: None)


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


def document_of(scenario, key=None, namespace="default"):
    runs = Run.objects.filter(scenario__name=scenario, scenario__namespace=namespace)
    return load_run((runs.get(key=key) if key else runs.get()).id).document


def task_of(scenario, key, name):
    return by_name(document_of(scenario, key))[name]
