"""Long histories, made quickly. The benchmarks use this too."""

from datetime import timedelta
from random import Random

from django.db import connection, transaction
from django.utils import timezone

from monitor.documents.defaults import settle
from monitor.documents.rewind import rewound
from monitor.documents.validation import validated
from monitor.models import Attempt, Run, RunSummary, Task
from monitor.store.write import store

GRAPH = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"], "e": ["c"], "f": ["d", "e"]}


def six_task_run(key, start, cut_at=None):
    """One in ten has a retry, and one in twenty fails. With `cut_at`, only that share has run."""
    chance, ends, tasks = Random(key), {}, []
    for name, after in GRAPH.items():
        tasks.append({"name": name, "after": after, "group": "all", "retry_limit": 2, "attempts": []})
        if all(parent in ends for parent in after):
            clock = max((ends[parent] for parent in after), default=start)
            luck = chance.random() if name == "d" else 1
            for outcome in (
                ["error", "error"]
                if luck < 0.05
                else ["timeout", "finished"]
                if luck < 0.15
                else ["finished"]
            ):
                began = clock + timedelta(seconds=1)
                clock = began + timedelta(seconds=chance.uniform(5, 60))
                tasks[-1]["attempts"].append({"started_at": began, "finished_at": clock, "outcome": outcome})
            if outcome == "finished":
                ends[name] = clock
    scenario = {
        "scenario": f"scenario {chance.randrange(20)}",
        "version": "1",
        "limit": 4,
        "groups": {"all": {"limit": 3}},
    }
    run = validated({**scenario, "key": key, "started_at": start, "tasks": tasks})
    if cut_at is None:
        return run
    settle(run)
    return rewound(run, start + (max(ends.values()) - start) * cut_at)


def store_old_runs(count):
    """Runs of the day before yesterday, as the seed of a history."""
    start = timezone.now() - timedelta(days=2)
    store([six_task_run(f"old {n}", start - timedelta(days=n / count)) for n in range(count)])


def store_last_day(count, active):
    now = timezone.now()
    ended = [
        six_task_run(f"new {n}", now - timedelta(hours=23.5 - 23 * n / (count - active)))
        for n in range(count - active)
    ]
    store(
        ended
        + [six_task_run(f"active {n}", now - timedelta(minutes=10), cut_at=n / active) for n in range(active)]
    )


@transaction.atomic
def repeat(runs, copies, days_apart):
    """Copies the runs, with their tasks and attempts, further and further into the past."""
    run_ids = list(runs.values_list("id", flat=True))
    tables = {
        Run: "id = ANY(%s)",
        RunSummary: "run_id = ANY(%s)",
        Task: "run_id = ANY(%s)",
        Attempt: "task_id IN (SELECT id FROM monitor_task WHERE run_id = ANY(%s))",
    }
    step = max(model.objects.latest("pk").pk for model in tables)
    shifted = {name: f"{name} + copy * {step}::bigint" for name in ("id", "run_id", "task_id")}
    shifted |= {
        name: f"{name} - copy * interval '{days_apart} days'" for name in ("started_at", "finished_at")
    }
    shifted |= {"key": "key || ' copy ' || copy", "date": f"date - (copy * {days_apart})::integer"}
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")  # copies need no foreign-key checks
        for model, chosen in tables.items():
            table, columns = (
                model._meta.db_table,
                [it.column for it in model._meta.concrete_fields if not it.generated],
            )
            key = model._meta.pk.column
            names = ", ".join(f'"{name}"' for name in columns)
            values = ", ".join(shifted.get(name, f'"{name}"') for name in columns)
            rows = f"SELECT {values} FROM generate_series(1, {copies}) copy, {table} WHERE {chosen}"
            cursor.execute(f"INSERT INTO {table} ({names}) {rows} ORDER BY copy, {key}", [run_ids])
            cursor.execute(
                f"SELECT setval(pg_get_serial_sequence('{table}', '{key}'), max({key})) FROM {table}"
            )
        cursor.execute("SET LOCAL session_replication_role = DEFAULT")
