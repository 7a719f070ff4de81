import os
import signal
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from monitor.services import pool
from monitor.services.pool import run_in_pool
from tests.processes import until

pytestmark = pytest.mark.slow


def worker():
    return until(lambda: (pid := run_in_pool(os.getpid)) != os.getpid() and pid)


def test_no_work_waits_for_a_process_to_start_and_a_killed_one_is_replaced():
    os.kill(first := worker(), signal.SIGKILL)
    with pytest.raises(BrokenExecutor):
        until(lambda: run_in_pool(os.getpid) != first)
    assert run_in_pool(os.getpid) == os.getpid()
    assert worker() != first


def test_only_urgent_work_keeps_its_priority():
    worker()
    assert (run_in_pool(os.nice, 0), run_in_pool(os.nice, 0, urgent=True)) == (os.nice(0) + 10, os.nice(0))


def test_urgent_work_passes_a_queue_of_other_work(tmp_path):
    pipes = [tmp_path / str(number) for number in range(pool.PROCESSES + 1)]
    for pipe in pipes:
        os.mkfifo(pipe)
    with ThreadPoolExecutor(len(pipes) * 2) as threads:
        waiting = [threads.submit(run_in_pool, Path.read_text, pipe) for pipe in pipes]
        until(lambda: pool._free.qsize() == 1)
        assert run_in_pool(abs, -1, urgent=True) == 1
        for pipe in pipes:
            threads.submit(pipe.write_text, "done")
    assert [it.result() for it in waiting] == ["done"] * len(pipes)
