from typing import Any

from django.core.management.base import CommandParser

from monitor.lib import terminal
from monitor.store.exporting import export_of
from monitor.store.lookup import find_run


class Command(terminal.Command):
    help = "Print a run as a run document, which imports elsewhere as the same run."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_run_argument(parser)
        parser.add_argument("--json", action="store_true", help="the output is JSON anyway")

    def handle(self, *args: Any, **options: Any) -> None:
        self.print_json(export_of(find_run(options["run"]).id))
