from typing import Any

from django.core.management.base import CommandParser

from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from tasker_site import server


class Command(terminal.Command):
    help = "Like serve, and restarts when Python code changes."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("address", nargs="?", default="8000", help="PORT or HOST:PORT")
        parser.add_argument("--noreload", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        host, _, port = options["address"].rpartition(":")
        if not port.isdecimal():
            raise Refusal(f"{quote(options['address'])} should be PORT or HOST:PORT")
        with server.listen(host.strip("[]") or "127.0.0.1", int(port)) as listener:
            server.serve(listener, reload=not options["noreload"])
