import sys
from typing import Any

from django.core.management.base import CommandParser

from analytics.api.levers_json import comparison_json
from analytics.compare.causes import worth_showing
from analytics.compare.comment import comment, comment_on_refusal, comment_on_shared, shared_rows, task_rows
from analytics.compare.comparing import Comparison, compare
from analytics.compare.gate import gate
from analytics.compare.shared_tasks import SharedTasks
from analytics.compare.verdict import Verdict
from analytics.management.levers import GoalCommand
from analytics.whatif.parsing import Goal
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import plain_table, printable, styled
from monitor.lib.wording import count
from monitor.models import Run
from monitor.store.lookup import find_other
from monitor.templatetags.console import signed

TOO_SLOW = 3  # the exit status; 1 is for a refusal, and 2 for a wrong option


class Command(GoalCommand):
    help = "Say why a run took longer than another, or than its reference."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("other", metavar="OTHER", nargs="?", help="a run, or a key of the same scenario")
        parser.add_argument("--fail-over", metavar="20%|5m", help="exit with 3 if it is this much slower")
        parser.add_argument("--reference", metavar="SCENARIO", help="take the reference from that scenario")
        parser.add_argument("--markdown", action="store_true", help="print a comment for a pull request")

    def handle(self, *args: Any, **options: Any) -> None:
        row, goal = self.asked(options)
        if options["json"] and options["markdown"]:
            raise Refusal("choose either --json or --markdown")
        try:
            it, verdict = _judged(row, goal, options)
        except Refusal as refusal:
            if options["markdown"]:  # or the pull request would get an empty comment
                self.stdout.write(comment_on_refusal(row, refusal))
            raise
        if isinstance(it, SharedTasks):
            self._print_shared(row, it, verdict, options)
        elif options["json"]:
            self.print_json({**comparison_json(it), **({"verdict": verdict} if verdict else {})})
        elif options["markdown"]:
            self.stdout.write(comment(it, verdict))
        else:
            self._print(it, verdict)
        if verdict and verdict.outcome == "failed":
            sys.exit(TOO_SLOW)

    def _print_shared(
        self, row: Run, it: SharedTasks, verdict: Verdict | None, options: dict[str, Any]
    ) -> None:
        if options["json"]:
            tasks = [{"name": one.name, "work": one.work, "other": one.other} for one in it.tasks]
            self.print_json(
                {"shared_tasks": tasks, "notes": [it.note], **({"verdict": verdict} if verdict else {})}
            )
        elif options["markdown"]:
            self.stdout.write(comment_on_shared(row, it, verdict))
        else:
            console, table = self.console(), plain_table("Task", "Worked", "Against", "Difference")
            for cells in shared_rows(it):
                table.add_row(*cells)
            self._print_verdict(verdict)
            console.print(table, "", it.note, sep="\n")

    def _print_verdict(self, verdict: Verdict | None) -> None:
        if verdict:
            self.console().print(verdict.text, style="bold red" if verdict.outcome == "failed" else "bold")

    def _print(self, it: Comparison, verdict: Verdict | None) -> None:
        console, causes = self.console(), plain_table("Cause", "Difference")
        self._print_verdict(verdict)
        console.print(styled(it.headline), style="bold")
        for cause in worth_showing(it.causes):
            causes.add_row(styled(cause.text), signed(cause.seconds))
        tasks = plain_table("Task", "Worked", "Against", "Difference")
        for cells in task_rows(it):
            tasks.add_row(*cells)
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


def _judged(row: Run, goal: Goal, options: dict[str, Any]) -> tuple[Comparison | SharedTasks, Verdict | None]:
    if options["fail_over"] is None and not options["reference"]:
        return compare(row, find_other(row, options["other"]), goal), None
    if options["other"] or goal.kind:
        raise Refusal("--fail-over and --reference take no second run, --task or --milestone")
    return gate(row, options["fail_over"], options["reference"])
