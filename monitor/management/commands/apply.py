from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from monitor.dispatch.files.applying import apply_files
from monitor.lib import terminal
from monitor.lib.wording import count


class Command(terminal.Command):
    help = "Check scenario files, and store each as its scenario's next version."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", type=Path)
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        applied = apply_files(options["files"], terminal.user_name())
        if options["json"]:
            self.print_json({"scenarios": list(map(asdict, applied))})
            return
        for it in applied:
            name = it.scenario if it.namespace == "default" else f"{it.namespace}:{it.scenario}"
            outcome = "stored" if it.changed else "unchanged"
            self.stdout.write(
                terminal.printable(f"{name}: version {it.version}, {count(it.tasks, 'task')}, {outcome}.")
            )
