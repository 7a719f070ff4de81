"""Keeps a dispatcher beside the console. It has a process of its own, so that pages never hold up a task."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from monitor.dispatch.workers import celery_app

RESTART_SECONDS = 1

logger = logging.getLogger(__name__)


@contextmanager
def dispatcher_beside() -> Iterator[None]:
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
