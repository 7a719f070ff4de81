from dataclasses import asdict
from itertools import groupby
from typing import Any

from django.core.management.base import CommandParser
from rich import box
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text

from analytics.forecast.simulator import simulate_each
from analytics.milestones.backtest import POINTS, Score, runs_to_try, scores, trials_at
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from monitor.lib.wording import count, duration
from monitor.store.lookup import find_scenario
from monitor.store.read import load_run


class Command(terminal.Command):
    help = "Show how good the forecast would have been on a scenario's past runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("scenario", metavar="SCENARIO")
        parser.add_argument(
            "--runs", type=int, default=20, metavar="N", help="the latest N finished runs (default: 20)"
        )
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if not 1 <= options["runs"] <= 1000:
            raise Refusal("--runs should be from 1 to 1000")
        if (scenario := find_scenario(options["scenario"])) is None:
            raise Refusal(f"there is no scenario {quote(options['scenario'])}; `tasker runs` lists them")
        runs, errors, trials = runs_to_try(scenario.id, options["runs"]), self.console(errors=True), []
        for run in track(runs, "Forecasting", console=errors, transient=True, disable=not errors.is_terminal):
            stored = load_run(run.id)
            trials += [trial for percent in POINTS for trial in trials_at(stored, percent, simulate_each)]
        if not (found := scores(trials)):
            raise Refusal(
                f"a backtest needs a finished run that has a similar one before it,"
                f" and {quote(str(scenario))} has none ({count(len(runs), 'finished run')} in all)"
            )
        if options["json"]:
            self.print_json(
                {
                    "namespace": scenario.namespace,
                    "scenario": scenario.name,
                    "scores": list(map(asdict, found)),
                }
            )
            return
        console = self.console()
        for milestone, its in groupby(found, key=lambda score: score.milestone):
            console.print(_table(milestone, list(its)), "", sep="\n")
        console.print(
            "Each error is the mean distance from the real finish. The band should hold in about 80% of runs."
        )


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
