from typing import Any

from django.core.management.base import CommandParser
from rich.table import Table

from analytics.management.levers import GoalCommand
from analytics.whatif.answer import WhatIf, what_if
from analytics.whatif.parsing import FORMS
from monitor.analysis.path import largest_steps
from monitor.lib.terminal import plain_table, printable, styled
from monitor.lib.wording import duration, listing
from monitor.templatetags.console import clock, signed

MOST_STEPS = 12


class Command(GoalCommand):
    help = "Replay a run with other limits, priorities or durations."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        changes = parser.add_argument_group("changes, each of which may be repeated")
        for kind, (form, meaning) in FORMS.items():
            shown = "[PART=]N" if form.startswith("[") else form
            part = "; PART is group:NAME, connection:NAME or installation" if form.startswith("[") else ""
            changes.add_argument(f"--{kind}", action="append", default=[], metavar=shown, help=meaning + part)

    def handle(self, *args: Any, **options: Any) -> None:
        row, goal = self.asked(options)
        it = what_if(row, options.__getitem__, goal)
        if options["json"]:
            from analytics.api.levers_json import what_if_json  # it brings advice and comparisons along

            self.print_json(what_if_json(it))
            return
        console = self.console()
        console.print(styled(it.headline), style="bold")
        was = "The forecast is" if it.replay.model.now else "It took"
        console.print(
            f"{was} {duration(it.actual)}, and its replay with no change is {abs(it.error):.1%} off."
        )
        for note in it.notes():
            console.print(note, style="dim")
        if (table := _milestones(it)).row_count:
            console.print("", table, sep="\n")
        if steps := [link.step for link in it.full_paths[1].links] if it.full_paths else it.steps:
            largest = [steps[at].task.title for at in largest_steps(steps, MOST_STEPS)]
            console.print(styled(["\nIts critical path: ", *listing(largest, MOST_STEPS, len(steps)), "."]))


def _milestones(it: WhatIf) -> Table:
    table = plain_table("Milestone", "Deadline", "Was", "Would be", "Change")
    for one in it.milestones():
        times = (clock(moment, "%m-%d %H:%M:%S") for moment in (one.deadline, one.actual, one.predicted))
        table.add_row(printable(one.name), *times, signed(-one.saves))
    return table
