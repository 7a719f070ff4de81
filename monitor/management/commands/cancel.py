from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch.actions import cancel_run, cancel_runs
from monitor.dispatch.leadership import dispatch, has_leader
from monitor.lib import terminal
from monitor.models import Execution
from monitor.store.lookup import find_run


class Command(terminal.Command):
    help = "Cancel a run, and stop its running tasks."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_run_argument(parser)
        parser.add_argument(
            "--all", action="store_true", help="every active run of its scenario, such as a backfill"
        )
        parser.add_argument("--reason", default="", help="for the log")

    def handle(self, *args: Any, **options: Any) -> None:
        run, who = find_run(options["run"]), terminal.user_name()
        if options["all"]:
            done = f"{run.scenario}: {cancel_runs(run.scenario, who, reason=options['reason']).text}."
        else:
            cancel_run(run, who, options["reason"])
            done = f"Cancelled run {run.id}, {run}."
        stopping = Execution.objects.filter(cancelled=True, run_id__in=run.scenario.runs.values("id"))
        if not has_leader():  # somebody has to stop them
            dispatch(lambda: not stopping.exists(), only=())
        self.stdout.write(terminal.printable(done))
