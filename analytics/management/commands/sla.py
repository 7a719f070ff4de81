from math import inf
from typing import Any

from django.core.management.base import CommandParser
from rich import box
from rich.table import Column, Table
from rich.text import Text

from analytics.api.sla_json import sla_json
from analytics.deliveries import reading
from analytics.sla.keeper import require_record
from analytics.sla.period import asked_period
from analytics.sla.report import Counts, Report, report
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from monitor.lib.terminal import printable
from monitor.store.lookup import find_scenario
from monitor.store.teams import Team

MOST_MISSES = 50


class Command(terminal.Command):
    help = "Say how many deadlines were met in a month, and why the others were missed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("scenario", metavar="SCENARIO", nargs="?", help="default: all scenarios")
        parser.add_argument("--month", metavar="YYYY-MM", help="default: this one")
        parser.add_argument("--from", metavar="DATE", help="the first day, in place of a month")
        parser.add_argument("--to", metavar="DATE", help="the last day (default: today)")
        parser.add_argument("--owner", help="only that team's scenarios")
        parser.add_argument("--tag", help="only the scenarios with that tag")
        parser.add_argument("--namespace", help="only the scenarios in that namespace")
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        period = asked_period(options["month"], options["from"], options["to"])
        query = Team.of(options).parts
        if options["scenario"]:
            if (scenario := find_scenario(options["scenario"])) is None:
                raise Refusal(f"there is no scenario {quote(options['scenario'])}")
            query = query | {"scenario": scenario.full_name}
        with self.console(errors=True).status("Bringing the record up to date"):
            require_record(query, inf)
        scope = reading.chosen(query)
        found = report(scope, period)
        if options["json"]:
            return self.print_json(sla_json(found))
        console = self.console()
        console.print(f"{found.headline} {found.verdict}".strip(), style="bold")
        if found.milestones:
            rows = [(f"{it.scenario}: {it.milestone}", it.counts) for it in found.milestones]
            console.print("", _table("Milestone", rows), sep="\n")
            if any(owner for owner, _ in found.teams):
                console.print(
                    "", _table("Team", [(owner or "No owner", it) for owner, it in found.teams]), sep="\n"
                )
            self._print_misses(found)
        elif latest := scope.exclude(ended_at=None).order_by("-deadline").first():
            console.print(f"The latest delivery was due on {latest.date}: try --month {latest.date:%Y-%m}.")
        return None

    def _print_misses(self, found: Report) -> None:
        console, misses = self.console(), list(found.misses[:MOST_MISSES])
        notes = reading.notes_on(misses)
        for it in misses:
            due = f"{it.deadline.astimezone(it.zone):%Y-%m-%d %H:%M %Z}"
            console.print(
                "",
                Text.assemble(
                    (f"{due}  ", "bold"), printable(f"{it.scenario}: {it.milestone}. {it.outcome}.")
                ),
                sep="\n",
            )
            lines = [f"{it.get_cause_kind_display()}: {it.cause}" if it.cause_kind else it.cause]
            lines += [f"Excused by {it.excused_by}: {it.excuse}"] if it.excused_by else []
            for line in filter(
                None, [*lines, *(f"Note by {note.who}: {note.text}" for note in notes[it.id])]
            ):
                console.print(printable(f"  {line}"))
        if (every := found.total.missed + found.total.excused) > len(misses):
            console.print(f"\nThese are the latest {len(misses)} of {every:,}. --json has all.", style="dim")


def _table(subject: str, rows: list[tuple[str, Counts]]) -> Table:
    figures = (
        Column(it, justify="right", no_wrap=True)
        for it in ("Attainment", "Target", "Met", "Missed", "Excused", "Open")
    )
    table = Table(Column(subject, overflow="fold"), *figures, box=box.SIMPLE_HEAD, show_edge=False)
    for name, it in rows:
        attainment = Text("–" if it.attainment is None else f"{it.attainment:g}%", "red" * it.is_below_target)
        table.add_row(
            printable(name),
            attainment,
            f"{it.target:g}%",
            *(f"{n:,}" for n in (it.met, it.missed, it.excused, it.open)),
        )
    return table
