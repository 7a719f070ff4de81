from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch.files.applying import retire
from monitor.lib import terminal
from monitor.store.lookup import get_scenario


class Command(terminal.Command):
    help = "Stop running a scenario. Its runs stay, and `apply` brings it back."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("scenario", metavar="SCENARIO")
        parser.add_argument("--reason", default="", help="for the log")

    def handle(self, *args: Any, **options: Any) -> None:
        scenario = get_scenario(options["scenario"])
        retire(scenario, terminal.user_name(), options["reason"])
        self.stdout.write(terminal.printable(f"Retired {scenario}."))
