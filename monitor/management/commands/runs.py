from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone
from rich import box
from rich.table import Column, Table

from monitor.api.serializers import RunSerializer
from monitor.lib import terminal
from monitor.lib.terminal import command_name, printable
from monitor.models import Run
from monitor.models.runs import NEWEST_FIRST
from monitor.store.lookup import find_run
from monitor.templatetags.console import clock, duration


class Command(terminal.Command):
    help = "List the latest runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("scenario", metavar="SCENARIO", nargs="?", help="default: of all scenarios")
        parser.add_argument("--last", type=int, default=20, metavar="N", help="default: 20")
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        runs = find_run(options["scenario"]).scenario.runs.all() if options["scenario"] else Run.objects.all()
        latest = list(runs.select_related("scenario").order_by(*NEWEST_FIRST)[: max(options["last"], 0)])
        if options["json"]:
            self.print_json({"runs": RunSerializer(latest, many=True).data})
        elif latest:
            self.console().print(_table(latest))
        else:
            self.console().print(f"There are no runs yet. `{command_name()} import PATH` adds some.")


def _table(runs: list[Run]) -> Table:
    table = Table(
        Column("Id", justify="right"),
        Column("Run", overflow="fold"),
        "State",
        f"Started ({timezone.get_current_timezone_name()})",
        Column("Duration", justify="right"),
        Column("Tasks", justify="right"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for run in runs:
        state = "stale" if run.stale else run.state
        table.add_row(
            str(run.id),
            printable(str(run)),
            state,
            clock(run.started_at),
            duration(run.elapsed),
            f"{run.task_count:,}",
        )
    return table
