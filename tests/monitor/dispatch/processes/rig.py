"""Real dispatchers, workers and tasks, on the tests' database."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import psutil
from django.conf import settings
from django.db import connection
from psycopg.conninfo import make_conninfo

from monitor.dispatch.actions import act_on_tasks
from monitor.dispatch.leadership import has_leader
from monitor.dispatch.waits import queue_waits_of
from monitor.models import Run
from tests.processes import TASKER, Installation, until
from tests.scenarios import applied, started, step, task_of

LEASE = 6
PASSWORD = "it's s3cret/+@"
WORK = Path(__file__).with_name("work.sh")


def database_address():
    return make_conninfo(settings.DATABASE_ADDRESS, dbname=connection.settings_dict["NAME"])


def work(name, after=(), slots=99, **more):
    """A task that notes what it sees go wrong, and goes on while its gate is shut."""
    return step(name, f"sh {WORK} {slots} {' '.join(after)}", after=list(after), **more)


class Machine:
    """Starts `tasker` commands, and ends them."""

    def __init__(self, home, **environment):
        address = database_address()
        own = {"DATABASE_URL": address, "DWH_URL": address, "TASKER_LEASE_SECONDS": str(LEASE)}
        own["CRM_URL"] = f"postgresql://loader:{quote(PASSWORD, safe='')}@crm.invalid/crm"
        self.tasker, self._processes = Installation(home, **own, **environment), []

    def spawn(self, *arguments):
        process = subprocess.Popen(
            [TASKER, *arguments],
            env=self.tasker.environment,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            process.stdout.close()


class Rig(Machine):
    def __init__(self, folder, **environment):
        super().__init__(folder / "home", **environment)
        self.folder, self.workers = folder, []

    def dispatcher(self):
        until(lambda: not has_leader())
        process = self.spawn("dispatch")
        until(has_leader)
        return process

    def standby(self):
        process = self.spawn("dispatch")
        assert "stands by" in process.stdout.readline()
        return process

    def apply(self, *tasks, **more):
        return applied(self.folder, *tasks, **more)

    def start(self, *tasks, **more):
        return started(self.apply(*tasks, **more))

    def run(self, *tasks, **more):
        return self.ended(self.start(*tasks, **more))

    def ended(self, run):
        return until(Run.objects.filter(id=run.id).exclude(state__in=("waiting", "running")).first)

    def act(self, run, action, *names, **more):
        act_on_tasks(run, list(names), action, "tester", **more)

    def queue_wait(self, run, name):
        return until(lambda: next(iter(queue_waits_of([task_of(run, name)]).values()), None))

    def shut(self, *names):
        for name in names:
            (self.folder / f"gate.{name}").touch()

    def open(self, *names):
        for name in names:
            (self.folder / f"gate.{name}").unlink()

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    @property
    def begun(self):
        return self.lines("begun")

    def has_begun(self, *names):
        until(lambda: all(self.begun.count(name) >= names.count(name) for name in names))

    def pid(self, name):
        return int(self.lines(f"pid.{name}")[0])

    def task_processes(self):
        """Only this rig's tasks have its folder as theirs."""
        return [it for it in psutil.process_iter(["cwd"]) if it.info["cwd"] == str(self.folder)]

    def close(self):
        super().close()
        for process in self.task_processes():
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
