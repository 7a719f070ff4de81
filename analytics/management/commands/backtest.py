from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import groupby
from math import inf
from typing import Any

from django.core.management.base import CommandParser
from rich import box
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text

from analytics.milestones.backtest import Score, runs_to_try
from analytics.milestones.trying import backtest
from analytics.milestones.warnings import Warnings
from analytics.whatif.parsing import seconds_of
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from monitor.lib.wording import count, duration
from monitor.store.lookup import find_scenario


class Command(terminal.Command):
    help = "Show how good the forecast would have been on a scenario's past runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("scenario", metavar="SCENARIO")
        parser.add_argument(
            "--runs", type=int, default=20, metavar="N", help="the latest N finished runs (default: 20)"
        )
        parser.add_argument(
            "--deadline",
            metavar="DURATION",
            help="after a run's start, as in 90m (default: what 9 in 10 make)",
        )
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not 1 <= options["runs"] <= 1000:
            raise Refusal("--runs should be from 1 to 1000")
        if (scenario := find_scenario(options["scenario"])) is None:
            raise Refusal(f"there is no scenario {quote(options['scenario'])}; `tasker runs` lists them")
        errors = self.console(errors=True)
        progress = partial(track, console=errors, transient=True, disable=not errors.is_terminal)
        deadline = None if options["deadline"] is None else _deadline(options["deadline"])
        found = backtest(scenario.id, options["runs"], deadline, progress)
        if not found.scores:
            finished = count(len(runs_to_try(scenario.id, options["runs"])), "finished run")
            raise Refusal(
                f"a backtest needs a finished run that has a similar one before it,"
                f" and {quote(str(scenario))} has none ({finished} in all)"
            )
        if options["json"]:
            self.print_json({"namespace": scenario.namespace, "scenario": scenario.name, **asdict(found)})
            return
        console = self.console()
        for milestone, its in groupby(found.scores, key=lambda score: score.milestone):
            console.print(_table(milestone, list(its)), "", sep="\n")
            if warnings := [it for it in found.warnings if it.milestone == milestone]:
                console.print(_of_warnings(found.deadlines[milestone], warnings), "", sep="\n")
        console.print(
            "Each error is the mean distance from the real finish. The band should hold in about 80% of runs."
            " The notice is the median time from a warning to the deadline that was then missed."
        )


def _deadline(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := seconds_of(text.removeprefix("+"))) < inf:
            return seconds
    raise Refusal(f"--deadline should be a duration such as 90m or 1h30m, not {quote(text)}")


def _of_warnings(deadline: float, its: list[Warnings]) -> Table:
    table = terminal.plain_table("Warning by", "Misses warned of", "Notice", "False warnings")
    table.title, table.title_justify = Text(f"If it were due {duration(deadline)} after its start"), "left"
    for it in its:
        table.add_row(
            it.rule,
            f"{it.warned} of {it.misses}",
            duration(it.notice),
            f"{it.false} in {it.runs - it.misses}",
        )
    return table


def _table(milestone: str, its: list[Score]) -> Table:
    headings = ("Into the run", "Runs", "Forecast", "Band held", "Usual finish", "Longest chain")
    table = Table(
        *(Column(heading, justify="right") for heading in headings),
        title=Text(terminal.printable(milestone), "bold"),
        title_justify="left",
        box=box.SIMPLE,
        show_edge=False,
    )
    for it in its:
        errors = duration(it.usual_finish_error), duration(it.longest_chain_error)
        table.add_row(f"{it.at_percent}%", str(it.runs), duration(it.error), f"{it.band_held:.0%}", *errors)
    return table
