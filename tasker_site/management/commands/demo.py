from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from monitor.lib import terminal
from monitor.lib.wording import count
from tasker_site import server
from tasker_site.demo.data import remove_examples, store_history
from tasker_site.demo.running import examples_running
from tasker_site.demo.simulate import NAMESPACE


class Command(terminal.Command):
    help = "Serve the console with made-up history, and run the example scenarios."

    def add_arguments(self, parser: CommandParser) -> None:
        server.add_address_options(parser)
        parser.add_argument("--remove", action="store_true", help="remove the example data, and stop")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["remove"]:
            self.stdout.write(f"Removed {count(remove_examples(), 'example run')}.")
            return
        with server.listen(options["host"], options["port"]) as listener:
            store_history(timezone.now())
            removal = f"{terminal.command_name()} demo --remove"
            self.stdout.write(f"The namespace `{NAMESPACE}` holds example runs; `{removal}` removes them.")
            with examples_running():
                server.serve(listener)
