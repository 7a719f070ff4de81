"""Short ways to write runs. Times are seconds since START."""

import html
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.urls import URLResolver, get_resolver

from monitor.accounts.roles import set_role
from monitor.analysis.critical import critical_path
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import snapshot_of
from monitor.documents.defaults import settle, spell_out
from monitor.documents.validation import validated
from monitor.importing.importer import Importer
from monitor.models import Source, Task
from monitor.sources.context import InputFile, Options
from monitor.store.read import load_run
from monitor.store.write import store

ROOT = Path(__file__).parent.parent
START = datetime(2026, 3, 14, 1, tzinfo=UTC)
MINUTE, HOUR = 60, 3600


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def attempt(start, end=None, outcome=None, **more):
    times = {
        name: at(time) for name, time in (("started_at", start), ("finished_at", end)) if time is not None
    }
    return times | ({"outcome": outcome} if outcome else {}) | more


def task(name, *attempts, after=None, **more):
    """An attempt may be a tuple of the arguments of `attempt`."""
    tries = [attempt(*it) if isinstance(it, tuple) else it for it in attempts]
    return {"name": name, "attempts": tries} | ({} if after is None else {"after": after.split()}) | more


def document(*tasks, **more):
    return {"scenario": "nightly", "key": "1", "tasks": list(tasks), **more}


def settled(raw):
    run = validated(raw)
    spell_out(run)
    settle(run)
    return run


def scheduling_of(*tasks, now=0, stuck="", **more):
    return Scheduling(
        Precedence(
            snapshot_of(settled(document(*tasks, **more)), START + timedelta(seconds=now), stuck.split())
        )
    )


def path_of(*tasks, target=None, **more):
    return critical_path(scheduling_of(*tasks, **more), target)


def shares(path):
    return [
        (it.step.task.name, *(round(s, 6) for s in (it.step.wait, it.step.retry, it.step.work)))
        for it in path.links
    ]


def save(*tasks, **more):
    """Stores a run, and gives it back as loaded."""
    return load_run(store([validated(document(*tasks, **more))])[0].id)


def saved_source(name="prod", system="airflow", **more):
    fields = {"system": system, "kind": system, "credentials": system.upper(), **more}
    return Source.objects.get_or_create(name=name, defaults=fields)[0]


def file(name, content):
    if isinstance(content, Path):
        content = content.read_bytes()
    elif not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    return InputFile(name, lambda size: content if size < 0 else content[:size])


def imported(*files, **options):
    """The exports of the runs that the files give."""
    return [load_run(run.id).exported() for run in report_of(*files, **options).runs]


def report_of(*files, **options):
    return Importer(list(files), Options(**options)).store("tester")


def by_name(exported):
    return {it["name"]: it for it in exported["tasks"]}


def text_of(response):
    without_scripts = re.sub(r"<script.*?</script>", "", response.content.decode(), flags=re.DOTALL)
    spaced = re.sub(r"</(td|th|dt|dd|li|p)>", " ", without_scripts)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", spaced)).split())


def every_page(client, address):
    while address:
        page = client.get(address).json()
        yield from page["results"]
        address = page["next"]


def execute(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def rows(query, *arguments):
    with connection.cursor() as cursor:
        cursor.execute(query, arguments or None)
        return [dict(zip((column.name for column in cursor.description), row, strict=True)) for row in cursor]


def database_now():
    """In seconds since START. It stands still within a test's transaction, and so do the SQL functions."""
    return (rows("SELECT now()")[0]["now"] - START).total_seconds()


def on_day(day, *tasks, **more):
    """A run whose times are those of its tasks, so many days after START."""

    def shifted(part):
        if isinstance(part, list):
            return list(map(shifted, part))
        if not isinstance(part, dict):
            return part
        return {
            key: datetime.fromisoformat(value) + timedelta(days=day)
            if key.endswith("_at")
            else shifted(value)
            for key, value in part.items()
        }

    return validated(shifted(document(*tasks, **{"key": f"day {day}", "started_at": at(0), **more})))


def since_start(**ago):
    """A moment before the present, in seconds since START."""
    return round((datetime.now(UTC) - timedelta(**ago) - START).total_seconds())


def task_id(run, name):
    return Task.objects.get(run__key=run, named_task__name=name).id


def signed_in(role, name=None):
    user = User.objects.create_user(name or role)
    set_role(user, role)
    client = Client()
    client.force_login(user)
    client.user = user
    return client


def every_address(resolver=None, prefix="/"):
    """With 1 for each id."""
    for pattern in (resolver or get_resolver()).url_patterns:
        address = prefix + re.sub(r"\(\?P<\w+>[^)]*\)|<[^>]+>", "1", str(pattern.pattern)).strip("^$")
        yield from every_address(pattern, address) if isinstance(pattern, URLResolver) else [address]


def rows_read_so_far():
    """In this transaction, from tables and from indexes, by whatever plans its statements got."""
    counter = (
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_tuples_fetched(oid))"
        " FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    )
    return int(rows(counter)[0]["sum"])
