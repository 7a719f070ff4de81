"""Finds a task's processes by the mark in their environment, wherever they have moved."""

import os
import time
from contextlib import suppress

import psutil

from monitor.dispatch.running.job import MARKER, Job


def processes_of(job: Job, last_try: int, session: int | None = None) -> list[psutil.Process]:
    """Of its tries up to that one; a later try may be running. `session` adds those that dropped the mark."""
    tries = {(job.variables[MARKER], str(number)) for number in range(1, last_try + 1)}
    found = []
    for process in psutil.process_iter(["environ"]):
        own = process.info["environ"] or {}
        with suppress(OSError):
            marked = (own.get(MARKER), own.get("TASKER_TRY")) in tries
            if (marked or os.getsid(process.pid) == session) and is_alive(process):
                found.append(process)
    return found


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_strays(job: Job, last_try: int) -> None:
    """Ends what the task's tries have left on this machine, and waits for that."""
    for _ in range(500):
        if not (strays := processes_of(job, last_try)):
            return
        for stray in strays:
            with suppress(psutil.Error):
                stray.kill()
        time.sleep(0.002)
