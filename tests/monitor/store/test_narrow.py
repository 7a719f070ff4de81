"""Every way to the narrow write, against the whole write: after each update the rows must be the same."""

import json
from contextlib import nullcontext
from copy import deepcopy
from importlib import import_module
from random import Random
from unittest.mock import patch

import pytest
from django.db import connection, transaction
from django.test import TestCase
from django.test.utils import CaptureQueriesContext
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.documents.validation import validated
from monitor.lib import cache
from monitor.lib.refusals import Refusal
from monitor.models import Attempt
from monitor.sources.openlineage import storage
from monitor.sources.openlineage.facts import read_events
from monitor.sources.openlineage.folding import fold_pending
from monitor.store import names, write
from monitor.store.write import store
from tests.airflow import PASSWORD, USERNAME, listening, recorded_events
from tests.builders import at, attempt, document, rows, save, task
from tests.made_up_dag import MadeUpDag
from tests.monitor.sources.mirroring import mirror_of
from tests.monitor.sources.openlineage.sending import event

pytestmark = pytest.mark.django_db
SEEDED = settings(phases=[Phase.generate])  # a smaller seed is no simpler
SEEDS = st.integers(0, 10**6)

NAMES = """array(
    SELECT name FROM unnest({}) WITH ORDINALITY u(id, at) JOIN monitor_namedtask USING (id) ORDER BY at
)"""
EVERYTHING = f"""
SELECT to_jsonb(r) - '{{id, scenario_id, source_id, heard_at, stale_at, listed_at, revision}}'::text[] AS run,
    s.owners, s.tags, r.source_id IS NULL AS has_no_source,
    array(
        SELECT to_jsonb(t) - '{{id, run_id, named_task_id, parents, children}}'::text[] || jsonb_build_object(
            'name', name, 'label', label, 'parents', {NAMES.format("t.parents")},
            'children', CASE WHEN children IS NOT NULL THEN {NAMES.format("t.children")} END,
            'attempts', array(
                SELECT to_jsonb(a) - 'id' - 'task_id' FROM monitor_attempt a
                WHERE task_id = t.id ORDER BY number
            )
        ) FROM monitor_task t JOIN monitor_namedtask n ON n.id = named_task_id
        WHERE run_id = r.id ORDER BY position
    )::text[] AS tasks,
    array(
        SELECT to_jsonb(l) - 'id' - 'run_id' FROM monitor_runlink l WHERE run_id = r.id ORDER BY id
    )::text[] AS links
FROM monitor_run r JOIN monitor_scenario s ON s.id = scenario_id ORDER BY s.name, r.key
"""


def narrow_share(steps):
    """`steps` is a generator function that writes. Gives the share of whole writes that were saved."""
    seen, whole_writes = {}, {}
    rows("SELECT set_config('jit', 'off', true)")  # compiling `EVERYTHING` would take seconds
    for is_narrow in True, False:
        cache.clear()
        whole = patch.object(write, "_write_whole", wraps=write._write_whole)
        off = nullcontext() if is_narrow else patch.object(write, "write_narrowly", lambda _: {})
        forgetful = (
            nullcontext() if is_narrow else patch("monitor.sources.openlineage.outlines.keeping._keep")
        )
        with transaction.atomic(), off, forgetful, whole as calls:
            seen[is_narrow] = [(said, rows(EVERYTHING)) for said in steps()]
            whole_writes[is_narrow] = calls.call_count
            transaction.set_rollback(True)
    for number, (narrow, wide) in enumerate(zip(seen[True], seen[False], strict=True)):
        assert (number, narrow) == (number, wide)
    return 1 - whole_writes[True] / whole_writes[False]


def random_graph(dice, size):
    return {f"t{n}": [f"t{m}" for m in range(n + 1, size) if dice.random() < 0.35] for n in range(size)}


def random_update(dice, parents, clock):
    name = dice.choice(list(parents))
    start, ending = (
        dice.choice([clock, clock - 1, 3, 0]),
        dice.choice(["finished"] * 4 + ["error", "cancelled"]),
    )
    told = dice.choice([[(start,)], [(start, clock + 0.25, ending)], [(None, clock + 0.5, ending)], []])
    rarely = {
        "state": dice.choice(["waiting", "held", "skipped", "running", "resolved", "error"]),
        "retry_limit": dice.randint(0, 2),
        "label": f"label {clock}",
        "observed_at": at(dice.randint(0, 30)),
        "runs_after_failure": True,
        "triggers": [{"scenario": "other"}],
        "after": " ".join(dice.choice([parents[name], parents[name], parents[name][1:], ["unknown"]])),
    }
    if dice.random() < 0.15:
        name = f"new {clock}"
        parents[name] = dice.sample(list(parents), dice.randint(0, 2))
        return task(name, *told, after=" ".join(parents[name]))
    return task(name, *told, **{key: it for key, it in rarely.items() if dice.random() < 0.07})


@settings(SEEDED, max_examples=30)
@given(SEEDS)
def test_partial_documents(seed):
    dice = Random(seed)
    parents = MadeUpDag(children := random_graph(dice, dice.randint(2, 7))).parents
    parents = {name: parents[name] for name in children}
    first = [task(name, after=" ".join(its)) for name, its in parents.items()]
    documents = [document(*first, started_at=at(1), milestones=[{"name": "m", "tasks": ["t1"]}])]
    for clock in range(2, 20):
        tasks = {
            it["name"]: it for _ in range(dice.randint(1, 2)) if (it := random_update(dice, parents, clock))
        }
        rarely = {
            "state": dice.choice(["running", "running", "waiting", "error"]),
            "started_at": at(dice.randint(0, 2)),
            "observed_at": at(clock),
            "owners": [f"team {clock}"],
            "limit": clock,
        }
        documents.append(
            document(*tasks.values(), **{k: it for k, it in rarely.items() if dice.random() < 0.07})
        )

    def steps():
        for it in documents:
            try:
                yield [(one.created, one.changed) for one in store([validated(deepcopy(it))])]
            except Refusal as refusal:
                yield str(refusal)

    narrow_share(steps)


def folding(batches):
    def steps():
        for batch in batches:
            with TestCase.captureOnCommitCallbacks(execute=True):
                storage.keep(list(read_events(json.dumps(batch).encode(), None)), "sender")
                fold_pending()
            yield rows("SELECT error FROM monitor_unreadrun")

    return steps


def as_they_may_arrive(dice, events):
    """In batches. A few come late, twice or never."""
    timed = [
        (position + dice.choice([0] * 6 + [1.5, 4]), it)
        for position, it in enumerate(events)
        for _ in range(dice.choice([1] * 12 + [0, 2]))
    ]
    batches = [[events[0]]]
    for _, it in sorted(timed, key=lambda it: it[0]):
        batches += [[]] * (dice.random() < 0.75)
        batches[-1] = [*batches[-1], it]
    return batches


def random_dag(dice):
    children = random_graph(dice, dice.randint(3, 8))
    silent, eager, mapped = ([it for it in children if dice.random() < 0.15] for _ in range(3))
    return MadeUpDag(children, silent=silent, eager=eager, mapped=mapped)


@settings(SEEDED, max_examples=15)
@given(SEEDS)
def test_the_events_of_a_dag(seed):
    dice = Random(seed)
    dag, clock = random_dag(dice), iter(range(1, 1000))
    events = [dag.dag_event("START", 0)]
    for name in (it for it in dag.children if it not in dag.silent and dice.random() < 0.9):
        for index in range(2) if name in dag.mapped else [-1]:
            for number, end in enumerate(
                dice.choice([["COMPLETE"]] * 4 + [["FAIL", "COMPLETE"], ["FAIL"] * 2]), 1
            ):
                events += [dag.task_event(it, next(clock), name, number, index) for it in ("START", end)]
        if dice.random() < 0.05:  # it is cleared
            dag.start = next(clock)
    narrow_share(folding(as_they_may_arrive(dice, [*events, dag.dag_event("COMPLETE", next(clock))])))


@settings(SEEDED, max_examples=15)
@given(SEEDS)
def test_the_events_of_any_jobs(seed):
    dice, events = Random(seed), []
    for number in range(dice.randint(3, 8)):
        job, start = f"job {dice.choice([number] * 5 + [0])}", number * 2 + dice.choice([0, 0, 0, -2])
        used = {"reads": f"d{dice.randint(0, number)}", "writes": f"d{number + 1}"}
        for kind, seconds in (
            ("START", start),
            (dice.choice(["COMPLETE"] * 4 + ["FAIL"]), start + dice.randint(0, 5)),
        ):
            told = {key: it for key, it in used.items() if dice.random() < 0.85}
            events.append(event(kind, job, seconds, f"run {number}", "parent", **told))
    own = [event("START", "parent", -3)] * dice.randint(0, 1)
    narrow_share(folding(as_they_may_arrive(dice, own + sorted(events, key=lambda it: it["eventTime"]))))


@pytest.mark.parametrize("sample", ["nightly", "awkward"])
def test_the_events_of_a_real_airflow(sample):
    assert narrow_share(folding([[it] for it in recorded_events(sample)[:60]])) > 0.3


def moved_on(dice, row, clock):
    now, blank = at(clock), dict.fromkeys(["queued_when", "start_date", "end_date"])
    match row["state"]:
        case None if dice.random() < 0.15:
            return row | {"state": dice.choice(["skipped", "upstream_failed"]), "end_date": now}
        case None | "up_for_retry":
            return (
                row
                | blank
                | {"state": "scheduled", "scheduled_when": now, "try_number": row["try_number"] + 1}
            )
        case "scheduled":
            return row | {"state": "running", "queued_when": now, "start_date": now}
        case "running":
            failure = "up_for_retry" if row["try_number"] == 1 else "failed"
            return row | {"state": dice.choice(["success", "success", failure]), "end_date": now}
    return row | dice.choice([{}] * 8 + [{"state": None}, {"state": "success"}])


@pytest.fixture
def credentials(monkeypatch):
    monkeypatch.setenv("AIRFLOW_USERNAME", USERNAME)
    monkeypatch.setenv("AIRFLOW_PASSWORD", PASSWORD)


def polling(dag, moments, events_of=lambda number: []):
    def steps():
        with listening(dag.airflow(limit=2)) as airflow:
            airflow.page, mirror = 100, mirror_of(airflow)
            mirror.source.public_url = "https://airflow.example.com"
            for number, instances in enumerate(moments):
                airflow.show(dag.run_row, instances)
                mirror.poll()
                yield rows("SELECT error FROM monitor_unreadrun")
                yield from folding([[it] for it in events_of(number)])()

    return steps


@settings(SEEDED, max_examples=6)
@given(SEEDS)
def test_the_polls_of_a_dag(credentials, seed):
    dice = Random(seed)
    dag = random_dag(dice)
    moments = [
        [dag.row(it, index) for it in dag.children for index in ([0, 1] if it in dag.mapped else [-1])]
    ]
    for clock in range(2, 32, 2):
        moments.append([moved_on(dice, it, clock) if dice.random() < 0.3 else it for it in moments[-1]])
    with patch("monitor.sources.airflow.document.datetime") as dating:  # of a failure marked as a success
        dating.now.return_value = validated(document(started_at=at(99)))["started_at"]
        narrow_share(polling(dag, moments))


def test_a_dag_that_is_both_polled_and_sends_events(credentials):
    dag = MadeUpDag({f"t{n}": [] for n in range(6)})
    moments, events = [[dag.row(it) for it in dag.children]], {0: [dag.dag_event("START", 0)]}
    for number, name in enumerate(dag.children):
        began = {"try_number": 1, "start_date": at(number), "state": "running"}
        kind, state, message = (
            ("FAIL", "up_for_retry", "boom") if number == 2 else ("COMPLETE", "success", "")
        )
        for told, change in (
            (dag.task_event("START", number, name), began),
            (
                dag.task_event(kind, number + 0.5, name, message=message),
                {"state": state, "end_date": at(number + 0.5)},
            ),
        ):
            events.setdefault(len(moments) - 1, []).append(told)  # it comes before the poll that shows it
            moments.append([it | change if it["task_id"] == name else it for it in moments[-1]])
    assert narrow_share(polling(dag, moments, lambda number: events.get(number, []))) > 0.5


def test_an_update_reads_and_writes_as_many_rows_in_a_large_run_as_in_a_small_one():
    def cost(size):
        tasks = [task(f"t{n}", after=f"t{n - 1}" * bool(n)) for n in range(size)]
        save(*tasks, scenario=str(size), started_at=at(0))
        before = touched()
        with CaptureQueriesContext(connection) as queries:
            for news in task("t0", (1,)), task("t0", attempt(1, 2)), task("more", (3,), after="t0 t1"):
                store([validated(document(news, scenario=str(size)))])
        return len(queries), touched() - before

    def touched():
        counts = "sum(seq_tup_read + idx_tup_fetch + n_tup_upd) AS n FROM pg_stat_xact_user_tables"
        return rows(f"SELECT {counts} WHERE relname ~ 'monitor_(task|attempt|namedtask)'")[0]["n"]

    large, small = cost(3000), cost(5)
    assert large[0] == small[0]
    assert large[1] < 100


def test_the_upgrade_fills_in_what_a_write_would_have():
    graph = task("a", (0, 1)), task("b", (1,), after="a"), task("c", after="b"), task("d", after="a b c")
    save(*graph)
    save(task("a", (0, 1)), task("b", (1, 2), after="a"), key="ended")
    written = rows(EVERYTHING)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE monitor_run SET edge_count = NULL; UPDATE monitor_task SET children = NULL")
        assert rows(EVERYTHING) != written
        cursor.execute(import_module("monitor.migrations.0012_children").FILL)
    assert rows(EVERYTHING) == written


def test_a_batch_of_events_locks_all_its_scenarios_at_once():
    ending, going = (MadeUpDag({"t": [], "u": []}, name=it) for it in "ab")
    starts = ending.dag_event("START", 0), going.dag_event("START", 0), going.task_event("START", 1, "t")
    list(folding([[it] for it in starts])())
    with patch.object(names, "_locked", wraps=names._locked) as locked:
        list(folding([[ending.dag_event("COMPLETE", 3), going.task_event("COMPLETE", 2, "t")]])())
    assert {name for _, name in locked.call_args_list[0].args[0]} == {"a", "b"}


def test_a_message_that_another_process_has_seen_reaches_the_polled_run(credentials, monkeypatch):
    def fold(*events):
        list(folding([[it] for it in events])())

    dag = MadeUpDag({"a": [], "b": []})
    running = dag.row("a") | {"try_number": 1, "start_date": at(1), "state": "running"}
    monkeypatch.setattr("monitor.sources.openlineage.outlines.of_dags.TRUSTED_SECONDS", 0)
    with listening(dag.airflow(limit=2)) as airflow:
        airflow.page, mirror = 100, mirror_of(airflow)
        mirror.source.public_url = "https://airflow.example.com"
        airflow.show(dag.run_row, [running, dag.row("b")])
        mirror.poll()
        fold(dag.dag_event("START", 0), dag.task_event("START", 1, "a"))
        (key,) = (it for it in cache._entries if it[0] == "outline")
        ours = cache.get(key)
        fold(dag.task_event("FAIL", 2, "a", message="boom"))
        cache.put(key, ours, 100)
        airflow.show(dag.run_row, [running | {"state": "failed", "end_date": at(2)}, dag.row("b")])
        mirror.poll()
        fold(dag.task_event("START", 3, "b"))
    assert Attempt.objects.get().message == "boom"
