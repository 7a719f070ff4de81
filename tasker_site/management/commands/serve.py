import os
from typing import Any

from django.core.management.base import CommandParser

from monitor.lib import terminal
from monitor.lib.refusals import Refusal
from tasker_site import server
from tasker_site.background import NO_BACKGROUND


class Command(terminal.Command):
    help = "Serve the console and the API, with a dispatcher."

    def add_arguments(self, parser: CommandParser) -> None:
        server.add_address_options(parser)
        parser.add_argument("--workers", type=int, default=1, help="web processes (default: 1)")
        parser.add_argument("--no-dispatcher", action="store_true", help="run no tasks from this machine")
        parser.add_argument("--no-background", action="store_true", help="leave that to `tasker background`")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["workers"] < 1:
            raise Refusal("--workers should be 1 or more")
        os.environ[NO_BACKGROUND] = "1" * options["no_background"]
        with server.listen(options["host"], options["port"]) as listener:
            server.serve(listener, options["workers"], dispatching=not options["no_dispatcher"])
