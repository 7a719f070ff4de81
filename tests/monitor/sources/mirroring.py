from datetime import timedelta

from analytics.explaining.explanation import explain
from monitor.lib.wording import plain
from monitor.models import Attempt, Run
from monitor.sources.airflow.follower import AirflowFollower
from monitor.sources.airflow.settings import AirflowForm
from monitor.sources.following import sync_once
from monitor.sources.reading_logs import log_of
from monitor.sources.registry import FOLLOWERS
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


def mirror_of(airflow, name="prod"):
    source = saved_source(name, url=airflow.url)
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


def synced(system, server, namespace="default", since=None, **options):
    """Through the command's own way. Gives the documents by scenario, the oldest first."""
    form = FOLLOWERS[system].form
    choice = {name: options.get(name, []) for name in form.options}
    source = form.of_command(server.url, choice, since=since, namespace=namespace, credentials=system.upper())
    sync_once(source, lambda receipt: None, lambda seconds: None)
    assert not list(source.unread.values_list("error"))
    return documents(namespace)


def documents(namespace="default"):
    found = {}
    for run in Run.objects.filter(scenario__namespace=namespace).order_by("planned_at", "key"):
        found.setdefault(run.scenario.name, []).append(load_run(run.id).document)
    return found


def follow(system, server, moments, **settings):
    """Polls at each of those moments of the recording, and yields what is stored then."""
    source = saved_source(system=system, url=server.url, **settings)
    follower = FOLLOWERS[system](source, lambda seconds: None, lambda receipt: None)
    for server.now in moments:
        follower.poll()
        assert not (errors := list(source.unread.values_list("error"))), errors
        yield documents(source.namespace)


def every(seconds, first, last):
    return [
        first + timedelta(seconds=it)
        for it in range(-seconds, int((last - first).total_seconds()) + 15, seconds)
    ]


def what_happened(found):
    fields = "name", "state", "after", "attempts", "connection", "triggers", "waits_for", "cleared_after"
    return {
        (scenario, run["key"]): (
            [run.get(it) for it in ("state", "planned_at", "started_at", "finished_at", "triggered_by")],
            [[task.get(it) for it in fields] for task in sorted(run["tasks"], key=lambda it: it["name"])],
        )
        for scenario, runs in found.items()
        for run in runs
    }


def log_at(key, name, number=1):
    log = log_of(Attempt.objects.get(task__run__key=key, task__named_task__name=name, number=number))
    return log.lines, None if log.error_at is None else log.lines[log.error_at]
