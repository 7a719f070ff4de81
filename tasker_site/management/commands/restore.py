from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.core.management.base import CommandParser

from monitor.lib import terminal
from monitor.lib.wording import count
from monitor.models import Run
from tasker_site import backups


class Command(terminal.Command):
    help = "Load a backup, whole or not at all."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument("--replace", action="store_true", help="in place of all that the database holds")

    def handle(self, *args: Any, file: Path, replace: bool, **options: Any) -> None:
        backups.restore(file, replace, terminal.user_name())
        call_command("migrate", verbosity=0, interactive=False)
        self.console().print(f"Restored {count(Run.objects.count(), 'run')} from {file}.", soft_wrap=True)
        self.stdout.write(
            "This copy is paused: it runs no task and sends no alert."
            f" Once the original has stopped, `{terminal.command_name()} resume` lets it take over."
        )
