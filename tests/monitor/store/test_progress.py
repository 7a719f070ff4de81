"""The dispatcher's narrow writes, against working the whole run out again."""

import random
import uuid

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.dispatch.dispatcher import Dispatcher
from monitor.dispatch.leadership import SESSION
from monitor.documents.defaults import settle
from monitor.documents.states import ACTIVE_RUN_STATES, End
from monitor.models import Execution, Run, Task
from monitor.store.deriving import rows_of
from monitor.store.read import load_run
from monitor.store.rows import Identity
from tests.builders import execute, rows_read_so_far
from tests.scenarios import applied, started, step


class ByHand:
    """An executor whose attempts end when, and as, the test says."""

    host = spool = "here"

    def __init__(self):
        self.pending = []

    def ends(self, thoroughly):
        ends, self.pending = self.pending, []
        return ends

    def __getattr__(self, name):
        return lambda *_: None


def differences(row, model):
    stored = model.objects.get(id=row.id)
    shared = [
        it.attname
        for it in model._meta.fields
        if it.attname in row._fields and it.get_internal_type() != "JSONField"
    ]
    return {
        name: (getattr(stored, name), getattr(row, name))
        for name in shared
        if getattr(stored, name)
        != (pytest.approx(it, abs=1e-4) if isinstance(it := getattr(row, name), float) else it)
    }


@pytest.mark.django_db(transaction=True)
@settings(max_examples=25)
@given(data=st.data(), size=st.integers(1, 6), limit=st.integers(1, 3), seed=st.integers())
def test_each_round_leaves_the_rows_that_the_whole_run_gives(tmp_path, data, size, limit, seed):
    chance = random.Random(seed)
    tasks = [
        step(
            f"t{n}",
            after=[f"t{p}" for p in range(n) if data.draw(st.booleans())],
            retry_limit=2,
            backoff_seconds=0,
        )
        for n in range(size)
    ]
    run, executor = started(applied(tmp_path, *tasks, limit=limit), iteration=uuid.uuid4().hex), ByHand()
    dispatcher = Dispatcher(executor, None, None)
    while Run.objects.filter(id=run.id, state__in=ACTIVE_RUN_STATES).exists():
        dispatcher.step(set())
        stored = load_run(run.id)
        ids = Identity(run.id, stored.row.revision, True, run.scenario_id, stored.task_ids, stored.named_ids)
        whole = rows_of(stored.document, settle(stored.document), ids, stored.row.heard_at, stored.stuck)
        assert differences(whole.run, Run) == {}
        assert [found for it in whole.tasks if (found := differences(it, Task))] == []
        for it in Execution.objects.order_by("task_id")[: chance.randint(1, 2)]:
            outcome = chance.choice(["finished", "warning", "error", "timeout"])
            executor.pending.append(End(it.token, outcome, timezone.now()))


@pytest.mark.parametrize("statistics", ["of empty tables", "of an idle night", "fresh"])
def test_a_round_reads_no_more_rows_while_many_tasks_wait(db, tmp_path, statistics):
    def read_by_a_round(waiting):
        tasks = [step(f"t{n}") for n in range(waiting)] + [step(f"c{n}", after=[f"t{n}"]) for n in range(9)]
        run, executor = started(applied(tmp_path, *tasks, limit=2, scenario=f"s{waiting}")), ByHand()
        if statistics == "fresh":
            execute("ANALYZE")
        dispatcher, read = Dispatcher(executor, None, [run.id]), []
        for _ in range(4):
            before = rows_read_so_far()
            dispatcher.step(set())
            read.append(rows_read_so_far() - before)
            tokens = Execution.objects.filter(run_id=run.id).values_list("token", flat=True)
            executor.pending = [End(it, "finished", timezone.now()) for it in tokens]
        assert Run.objects.get(id=run.id).completed_count == 6
        return read[-1]

    execute(SESSION.format(silence=0))
    if statistics == "of an idle night":
        started(applied(tmp_path, *(step(f"t{n}") for n in range(500))))
        Task.objects.update(state="finished")
        Run.objects.update(state="finished")
    execute("ANALYZE")
    few, many = read_by_a_round(20), read_by_a_round(1000)
    assert many < few + 200
