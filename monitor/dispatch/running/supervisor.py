"""The small process that runs a dispatcher's or a worker's attempts, and outlives it until they have ended.

So timeouts, the limit on output and the masking of secrets hold while no dispatcher is up. For each attempt
it is sent a socket, from which it reads the job and then the word to start, on which it says that it has, and
which it closes at the end.
"""

import ctypes
import json
import os
import resource
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from monitor.dispatch.running.job import Job, inherited_environment
from monitor.dispatch.running.supervised import Supervised
from monitor.lib.tasker_exec import Masker

TEND_SECONDS = 0.1
MOST_FILES = 10_240
PR_SET_CHILD_SUBREAPER = 36


class Supervisor:
    def __init__(self, control: socket.socket) -> None:
        self._masker = Masker(inherited_environment())
        self._attempts: dict[Supervised, socket.socket] = {}
        self._loading: set[Supervised] = set()
        self._selector = selectors.DefaultSelector()
        self._selector.register(control, selectors.EVENT_READ, partial(self._accept, control))
        signals, sink = os.pipe()
        os.set_blocking(sink, False)
        signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
        self._selector.register(signals, selectors.EVENT_READ, partial(self._reap, signals))

    def run(self) -> None:
        tend_at = 0.0
        while self._attempts or len(self._selector.get_map()) > 1:
            for key, _ in self._selector.select(TEND_SECONDS if self._attempts else None):
                key.data()
            if time.monotonic() >= tend_at:
                for attempt in self._attempts:
                    attempt.tend()
                tend_at = time.monotonic() + TEND_SECONDS
            for attempt in [it for it in self._attempts if it.has_ended()]:
                with suppress(KeyError):
                    self._selector.unregister(attempt.pipe)
                os.close(attempt.pipe)
                self._attempts.pop(attempt).close()

    def _reap(self, signals: int) -> None:
        os.read(signals, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for attempt in (*self._attempts, *self._loading):
                    attempt.take_exit(ended[0], os.waitstatus_to_exitcode(ended[1]))

    def _accept(self, control: socket.socket) -> None:
        sent, lines, *_ = socket.recv_fds(control, 1, 1)
        if not sent:
            self._selector.unregister(control)
        for line in (socket.socket(fileno=it) for it in lines):
            self._selector.register(line, selectors.EVENT_READ, partial(self._take, line, bytearray()))

    def _take(self, line: socket.socket, order: bytearray) -> None:
        order += (data := _received(line))
        if data and b"\n" not in data:
            return
        self._selector.unregister(line)
        text, _, go = order.partition(b"\n")
        try:
            fields, folder, watchdog = json.loads(text)
            attempt = Supervised(Job(**fields), Path(folder), self._masker, watchdog)
        except (OSError, ValueError):  # it is out of files, or the sender has died
            line.close()
            return
        self._loading.add(attempt)
        self._selector.register(line, selectors.EVENT_READ, partial(self._start, line, attempt, bytes(go)))
        if go:
            self._start(line, attempt, bytes(go))

    def _start(self, line: socket.socket, attempt: Supervised, go: bytes) -> None:
        self._loading.remove(attempt)
        self._selector.unregister(line)
        if (go or _received(line)) and attempt.claim():
            self._attempts[attempt] = line
            with suppress(OSError):  # the sender may have died since
                line.send(b".")
            attempt.start()
            self._selector.register(attempt.pipe, selectors.EVENT_READ, partial(self._read, attempt))
        else:
            attempt.call_off()
            line.close()

    def _read(self, attempt: Supervised) -> None:
        attempt.read()
        if not attempt.has_writers:
            self._selector.unregister(attempt.pipe)


def _received(line: socket.socket) -> bytes:
    with suppress(OSError):
        return line.recv(1 << 16)
    return b""


if __name__ == "__main__":
    # A handler and not SIG_IGN, which the tasks would inherit. At a shutdown it stays to record their ends.
    for number in signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT:
        signal.signal(number, lambda *_: None)
    if sys.platform == "linux":  # to learn how a program ends after its shell
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)  # each attempt takes two
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2 * soft, MOST_FILES)), hard))
    Supervisor(socket.socket(fileno=0)).run()
