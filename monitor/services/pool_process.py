"""What a process of the pool does before its first work. Django is large, so nothing here imports it."""

import os
import signal
import threading
from importlib import import_module
from multiprocessing import current_process

import psutil


def set_up(niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[psutil.Process().parent()], daemon=True).start()
    os.nice(niceness)
    os.environ["PGAPPNAME"] = "tasker pool"


def load(module: str) -> None:
    import_module(module)


def _end_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(0)


def is_in_the_pool() -> bool:
    return current_process().name.startswith("LokyProcess")
