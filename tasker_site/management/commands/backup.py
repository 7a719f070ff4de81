from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from django.template.defaultfilters import filesizeformat

from monitor.lib import terminal
from tasker_site import backups


class Command(terminal.Command):
    help = "Save the whole database in one file. The console may keep running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="an earlier backup there is replaced")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        backups.back_up(file)
        self.console().print(f"Saved {file}, {filesizeformat(file.stat().st_size)}.", soft_wrap=True)
