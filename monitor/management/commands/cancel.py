from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch.actions import cancel_run
from monitor.dispatch.leadership import dispatch, has_leader
from monitor.lib import terminal
from monitor.models import Execution
from monitor.store.lookup import find_run


class Command(terminal.Command):
    help = "Cancel a run, and stop its running tasks."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_run_argument(parser)
        parser.add_argument("--reason", default="", help="for the log")

    def handle(self, *args: Any, **options: Any) -> None:
        run = find_run(options["run"])
        cancel_run(run, terminal.user_name(), options["reason"])
        if not has_leader():  # somebody has to stop them
            dispatch(lambda: not Execution.objects.filter(run_id=run.id).exists(), only=())
        self.stdout.write(terminal.printable(f"Cancelled run {run.id}, {run}."))
