import os
import time
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from monitor.dispatch.restored import is_paused
from monitor.dispatch.workers import TASK, Worker, celery_app
from monitor.lib import terminal
from monitor.lib.refusals import Refusal
from monitor.services.coordinator import running
from monitor.sources.commands.folding import ReportCollector


class Command(terminal.Command):
    help = "Run tasks that the dispatcher hands out through Celery."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--concurrency", type=int, default=8, metavar="N", help="tasks at once (default: 8)"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.TASKER_BROKER_URL:
            raise Refusal("set TASKER_BROKER_URL, here and for the dispatcher, as in redis://host:6379/0")
        if options["concurrency"] < 1:
            raise Refusal("--concurrency should be 1 or more")
        app, worker = celery_app(), Worker()
        if is_paused():  # its broker may be the original's
            print("This restored copy is paused; this worker waits until it is resumed.", flush=True)
        while is_paused():
            time.sleep(1)

        @app.task(name=TASK)
        def attempt(token: str) -> None:
            worker.run(token)

        print(
            f"This worker takes {options['concurrency']} tasks at once (Ctrl-C lets them end, and stops it)",
            flush=True,
        )
        # Each task is a process of its own, so a thread is enough to watch it.
        arguments = [
            "--pool=threads",
            f"--concurrency={options['concurrency']}",
            f"--hostname=tasker-{os.getpid()}@%h",
        ]
        with running(ReportCollector()):  # for the tasks that use `tasker exec`
            app.worker_main(
                [
                    "--quiet",
                    "worker",
                    *arguments,
                    "--without-gossip",
                    "--without-mingle",
                    "--without-heartbeat",
                ]
            )
