"""Readies a process that works for a web process. It is loaded before Django is set up."""

import os
import signal
import threading

import django
import psutil


def set_up() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[psutil.Process().parent()], daemon=True).start()
    django.setup()


def _end_with(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(0)
