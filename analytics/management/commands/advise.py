from typing import Any

from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from analytics.advice.adviser import advice_for
from analytics.advice.report import Report
from analytics.advice.search import finishes
from analytics.api.levers_json import report_json
from analytics.management.levers import GoalCommand
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import printable, styled
from monitor.lib.wording import count


class Command(GoalCommand):
    help = "Rank changes by the time that they would save."

    def handle(self, *args: Any, **options: Any) -> None:
        (row, goal), errors = self.asked(options), self.console(errors=True)
        columns = TextColumn("Trying changes"), BarColumn()
        with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
            job = bar.add_task("", total=1)
            report = advice_for(row, goal, finishes, lambda share: bar.update(job, completed=share))
        if report.refusal:
            raise Refusal(report.refusal)
        if options["json"]:
            self.print_json(report_json(report, row.id))
        else:
            self._print(report)

    def _print(self, report: Report) -> None:
        console = self.console()
        if report.failure:
            console.print(Text.assemble(styled(report.failure), style="bold red"))
        if not report.advice:
            console.print("No single change saves as much as 1%.", style="bold")
        for number, it in enumerate(report.advice, 1):
            console.print(Text.assemble(f"{number}. ", styled(it.sentence), style="bold"))
            console.print(Text.assemble("   ", styled(it.evidence)))
            for edit in it.edits:
                where = f"{edit.file}:{edit.line}: {'add ' * edit.added}" if edit.file else ""
                where = f"Under Limits in the admin, at {edit.page}: " if edit.page else where
                console.print(printable(f"   {where}{edit.text}"), style="green", soft_wrap=True)
        if report.no_help:
            console.print("\nWhat will not help", style="bold")
            console.print(*map(styled, report.no_help), sep="\n")
        over = [f"The usual saving is the mean of the {count(report.runs - 1, 'run')} before this one."] * (
            report.runs > 1
        )
        for note in [*over, *report.notes]:
            console.print(note, style="dim")
