"""Keeps up what the console needs beside it: a dispatcher, and the private database."""

import os
import subprocess
import sys
import time

from django.conf import settings

from monitor.dispatch.workers import celery_app
from monitor.lib.refusals import Refusal
from monitor.services.service import Service
from tasker_site.cluster import Cluster

DATABASE_CHECKED_EVERY, STOP_SECONDS = 5, 15
SETTLED_SECONDS = 10  # a dispatcher that ends sooner counts as one more failure in a row


def keepers(dispatching: bool) -> list[Service]:
    database = [DatabaseKeeper()] if settings.TASKER_PRIVATE_CLUSTER else []
    return [*database, DispatcherKeeper()] if dispatching else [*database]


class DatabaseKeeper(Service):
    name, first_after = "database keeper", DATABASE_CHECKED_EVERY

    def __init__(self) -> None:
        super().__init__()
        self._cluster = Cluster(settings.TASKER_HOME)

    def step(self) -> float:
        self._cluster.revive()
        return DATABASE_CHECKED_EVERY


class DispatcherKeeper(Service):
    """The dispatcher has a process of its own, so that pages never hold up a task."""

    name, must_close = "dispatcher keeper", True

    def __init__(self) -> None:
        super().__init__()
        if settings.TASKER_BROKER_URL:
            celery_app()  # refuses now, not each second, if Celery is missing
        self._child: subprocess.Popen[bytes] | None = None

    def step(self) -> float:
        command = [sys.executable, "-P", "-m", "tasker_site", "dispatch", "--child-of", str(os.getpid())]
        # In a session of its own, so that Ctrl-C reaches us first.
        self._child = self._child or subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
        )
        until = time.monotonic() + SETTLED_SECONDS
        while time.monotonic() < until:
            self.pause(0.2)
            if self._child.poll() is not None:
                raise Refusal(f"the dispatcher ended with status {self._child.returncode}")
        return 0

    def close(self) -> None:
        if self._child:
            self._child.terminate()
            try:
                self._child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:  # it is frozen; its tasks go on, as after any crash
                self._child.kill()
                self._child.wait()
        self._child = None
