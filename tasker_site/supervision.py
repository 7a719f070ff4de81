"""Keeps up what the console needs beside it: a dispatcher, and the private database."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from django.conf import settings

from monitor.dispatch.workers import celery_app
from monitor.duties import on_duty
from tasker_site.cluster import Cluster

RESTART_SECONDS, DATABASE_CHECKED_EVERY = 1, 5

logger = logging.getLogger(__name__)


def database_kept_up() -> AbstractContextManager[None]:
    def work(stopped: threading.Event) -> None:
        cluster = Cluster(settings.TASKER_HOME)
        while not stopped.wait(DATABASE_CHECKED_EVERY):
            cluster.revive()

    return on_duty("database's keeper", work) if settings.TASKER_PRIVATE_CLUSTER else nullcontext()


@contextmanager
def dispatcher_beside() -> Iterator[None]:
    """It has a process of its own, so that pages never hold up a task."""
    if settings.TASKER_BROKER_URL:
        celery_app()  # refuses now, not each second, if Celery is missing
    command = [sys.executable, "-P", "-m", "tasker_site", "dispatch", "--child-of", str(os.getpid())]
    stopped = threading.Event()

    def supervise() -> None:
        while not stopped.is_set():
            # In a session of its own, so that Ctrl-C reaches us first.
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
            ) as child:
                while child.poll() is None and not stopped.wait(0.2):
                    pass
                child.terminate()
            if not stopped.is_set():
                logger.warning("The dispatcher ended with status %s, and starts again", child.returncode)
                stopped.wait(RESTART_SECONDS)

    thread = threading.Thread(target=supervise, name="supervisor")
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
