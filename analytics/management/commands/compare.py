from typing import Any

from django.core.management.base import CommandParser

from analytics.api.levers_json import comparison_json
from analytics.compare.causes import worth_showing
from analytics.compare.comparing import compare
from analytics.management.levers import GoalCommand
from monitor.lib.terminal import plain_table, printable, styled
from monitor.lib.wording import count
from monitor.store.lookup import find_other
from monitor.templatetags.console import duration, signed

MOST_TASKS = 8


class Command(GoalCommand):
    help = "Say why a run took longer than another, or than its reference."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("other", metavar="OTHER", nargs="?", help="a run, or a key of the same scenario")

    def handle(self, *args: Any, **options: Any) -> None:
        row, goal = self.asked(options)
        it = compare(row, find_other(row, options["other"]), goal)
        if options["json"]:
            self.print_json(comparison_json(it))
            return
        console, causes = self.console(), plain_table("Cause", "Difference")
        console.print(styled(it.headline), style="bold")
        for cause in worth_showing(it.causes):
            causes.add_row(styled(cause.text), signed(cause.seconds))
        tasks = plain_table("Task", "Worked", "Against", "Difference")
        for one in it.tasks[:MOST_TASKS]:
            name = it.named.tasks[one.name].title.label + " (on the path)" * one.on_path
            tasks.add_row(printable(name), duration(one.work), duration(one.other), signed(one.more))
        for table in (one for one in (causes, tasks) if one.rows):
            console.print("", table, sep="\n")
        console.print()
        for change in [*(one.text for one in it.settings), *it.graph]:
            console.print(styled(["Changed: ", *change, "."]))
        if effect := it.effect:
            sides = f"{count(len(effect.before), 'run')} before and {len(effect.after)} after"
            console.print(
                styled(
                    [f"From {effect.after[0].run.key} on, ", *effect.described, f" ({sides}). {effect.text}"]
                )
            )
        for note in it.notes:
            console.print(printable(note), style="dim")
