import os
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from analytics.advice.search import finishes
from analytics.forecast.unqueued import simulate_each
from monitor.lib import cache
from monitor.services import pool
from monitor.services.pool import compute_in_pool, in_pool_if_busy, write_in_pool
from tests.builders import save, since_start, task
from tests.processes import until

pytestmark = pytest.mark.slow


def worker():
    return until(lambda: (pid := compute_in_pool(os.getpid)) != os.getpid() and pid)


def test_no_work_waits_for_a_process_to_start_and_a_killed_one_is_replaced():
    os.kill(first := worker(), signal.SIGKILL)
    with pytest.raises(BrokenExecutor):
        until(lambda: compute_in_pool(os.getpid) != first)
    assert compute_in_pool(os.getpid) == os.getpid()
    assert worker() != first


def test_only_writing_keeps_its_priority():
    writer = until(lambda: (pid := write_in_pool(os.getpid)) != os.getpid() and pid)
    assert [psutil.Process(it).nice() - os.nice(0) for it in (worker(), writer)] == [10, 0]


@pytest.mark.parametrize("work", [simulate_each, finishes])
def test_the_analyses_that_are_sent_need_no_django(work):
    code = f"import sys, monitor.services.pool_process, {work.__module__}; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_writing_passes_a_queue_of_analyses(tmp_path):
    pipes = [tmp_path / str(number) for number in range(pool.COMPUTERS + 2)]
    for pipe in pipes:
        os.mkfifo(pipe)
    with ThreadPoolExecutor(len(pipes) * 2) as threads:
        waiting = [threads.submit(compute_in_pool, Path.read_text, pipe) for pipe in pipes]
        until(lambda: pool._free.empty())
        assert write_in_pool(os.getuid) == os.getuid()
        for pipe in pipes:
            threads.submit(pipe.write_text, "done")
    assert [it.result() for it in waiting] == ["done"] * len(pipes)


@pytest.mark.django_db(transaction=True)
def test_background_work_leaves_the_process_only_while_many_runs_are_running(monkeypatch):
    monkeypatch.setattr(pool, "MANY_RUNS", 2)
    save(task("a", (since_start(minutes=1),)), key="first")
    assert {in_pool_if_busy(os.getpid) for _ in range(3)} == {os.getpid()}
    save(task("a", (since_start(minutes=1),)), key="second")
    cache.clear()
    assistant = until(lambda: (pid := in_pool_if_busy(os.getpid)) != os.getpid() and pid)
    assert psutil.Process(assistant).nice() - os.nice(0) == 10


def test_background_work_does_not_wait_long_behind_other_work(db, monkeypatch):
    monkeypatch.setattr(pool, "MANY_RUNS", 0)
    monkeypatch.setattr(pool, "LONGEST_WAIT", 0)
    monkeypatch.setattr(pool.connections, "close_all", lambda: None)
    until(lambda: in_pool_if_busy(os.getpid) != os.getpid())
    with pool._assistants_turn:
        assert in_pool_if_busy(os.getpid) == os.getpid()
