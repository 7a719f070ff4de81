import socket
import subprocess

import pytest

from tests.monitor.dispatch.processes.rig import Machine, Rig
from tests.processes import until


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("redis"), stdout=subprocess.DEVNULL) as redis:
        until(lambda: listens(port))
        yield f"redis://127.0.0.1:{port}/0"
        redis.kill()


@pytest.fixture(scope="module")
def worker_machine(broker, django_db_setup, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("workers"), TASKER_BROKER_URL=broker)
    machine.workers = []
    yield machine
    machine.close()


@pytest.fixture
def local(transactional_db, tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.close()
    assert rig.lines("faults") == []


@pytest.fixture
def celery(transactional_db, tmp_path, broker, worker_machine):
    """With two workers, which go on from one test to the next unless it kills them."""
    alive = [it for it in worker_machine.workers if it.poll() is None]
    new = [worker_machine.spawn("worker", "--concurrency", "4") for _ in range(2 - len(alive))]
    assert all("This worker takes" in it.stdout.readline() for it in new)
    rig = Rig(tmp_path, TASKER_BROKER_URL=broker)
    rig.workers = worker_machine.workers = alive + new
    yield rig
    rig.close()
    assert rig.lines("faults") == []


@pytest.fixture(params=["local", "celery"])
def idle_rig(request, transactional_db):
    return request.getfixturevalue(request.param)


@pytest.fixture
def rig(idle_rig):
    idle_rig.leader = idle_rig.dispatcher()
    return idle_rig
