from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch import restored
from monitor.lib import terminal


class Command(terminal.Command):
    help = "Let a restored copy run its scenarios and send its alerts."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--reason", default="", help="for the log")

    def handle(self, *args: Any, reason: str, **options: Any) -> None:
        restored.resume(terminal.user_name(), reason)
        self.stdout.write("Resumed. Once it is served, it runs its scenarios and sends its alerts.")
