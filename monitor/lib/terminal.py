"""What our commands share: their base class, and output that treats users' text as text."""

import getpass
import json
import os
import re
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from monitor.lib.wording import Sentence, TaskName

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A name with an escape sequence in it must not steer the terminal."""
    return CONTROL_CHARACTERS.sub("\ufffd", text)


def styled(sentence: Sentence) -> Text:
    return Text.assemble(
        *((printable(str(part)), "cyan" if isinstance(part, TaskName) else "") for part in sentence)
    )


def plain_table(first: str, *figures: str) -> Table:
    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    return Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE, show_edge=False)


def command_name() -> str:
    return os.environ.get("TASKER_COMMAND", "tasker")


def user_name() -> str:
    """For the log."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # a container's user may have no name
        return "the command line"


class Command(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def add_json_option(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print JSON, and nothing else")

    def add_run_argument(self, parser: CommandParser) -> None:
        parser.add_argument("run", metavar="RUN", help="an id, SCENARIO/KEY, or SCENARIO for its latest run")

    def print_json(self, value: Any) -> None:
        self.stdout.write(json.dumps(value, indent=2, default=to_jsonable_python))

    def console(self, errors: bool = False) -> Console:
        console = Console(stderr=errors, markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 200
        return console
