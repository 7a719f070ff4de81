from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch.files.applying import retire
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from monitor.store.lookup import find_scenario


class Command(terminal.Command):
    help = "Stop running a scenario. Its runs stay, and `apply` brings it back."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("scenario", metavar="SCENARIO")
        parser.add_argument("--reason", default="", help="for the log")

    def handle(self, *args: Any, **options: Any) -> None:
        if (scenario := find_scenario(options["scenario"])) is None:
            raise Refusal(f"there is no scenario {quote(options['scenario'])}")
        retire(scenario, terminal.user_name(), options["reason"])
        self.stdout.write(terminal.printable(f"Retired {scenario}."))
