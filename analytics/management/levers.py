"""What `whatif`, `advise` and `compare` share: a run, and what to count up to."""

from typing import Any

from django.core.management.base import CommandParser

from analytics.whatif.parsing import Goal, goal_of
from monitor.lib import terminal
from monitor.models import Run
from monitor.store.lookup import find_run
from monitor.store.read import cached_run


class GoalCommand(terminal.Command):
    def add_arguments(self, parser: CommandParser) -> None:
        self.add_run_argument(parser)
        parser.add_argument("--task", metavar="NAME", help="count up to this task's end, not the run's")
        parser.add_argument("--milestone", metavar="NAME", help="or up to this milestone")
        self.add_json_option(parser)

    def asked(self, options: dict[str, Any]) -> tuple[Run, Goal]:
        row = find_run(options["run"])
        if not (options["task"] or options["milestone"]):
            return row, Goal()
        return row, goal_of(row, cached_run(row).snapshot(), options["task"], options["milestone"])
