import os
from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch.leadership import dispatch
from monitor.lib import terminal
from monitor.services.coordinator import running
from monitor.sources.commands.folding import ReportCollector


class Command(terminal.Command):
    help = "Run a dispatcher without the console. It stands by while another leads."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--child-of", type=int, metavar="PID", help="stop, quietly, when that parent has gone"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if parent := options["child_of"]:
            dispatch(lambda: os.getppid() != parent)
        else:
            with running(ReportCollector()):  # for the tasks that use `tasker exec`
                dispatch(lambda: False, tell=lambda news: print(news, flush=True))
