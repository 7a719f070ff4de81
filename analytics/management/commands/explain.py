from collections.abc import Iterator
from datetime import datetime
from math import inf
from typing import Any

from django.core.management.base import CommandParser
from rich import box
from rich.table import Column, Table
from rich.text import Text

from analytics.advice.search import finishes
from analytics.api.explain_json import as_json
from analytics.explaining.best_advice import advised, for_cards, key_of
from analytics.explaining.explanation import Explanation, explain, looking_ahead
from analytics.forecast.unqueued import simulate_each
from analytics.links.impact import impact
from analytics.links.impact_text import hit_text
from analytics.milestones.card import Card, chance_text
from analytics.milestones.outlook import outlook
from monitor.analysis.critical import CriticalPath, describe
from monitor.analysis.snapshot import Snapshot
from monitor.lib import terminal
from monitor.lib.terminal import printable, styled
from monitor.lib.wording import count, duration
from monitor.store.lookup import find_run
from monitor.store.read import load_run
from monitor.templatetags.console import clock, share, share_in_percent

MOST_ROWS = 60
COLOURS = {"late": "red", "blocked": "red", "missed": "red", "at_risk": "yellow", "met": "green"}


class Command(terminal.Command):
    help = "Say where a run's time went, and whether it will make its deadlines."

    def add_arguments(self, parser: CommandParser) -> None:
        self.add_run_argument(parser)
        parser.add_argument("--task", metavar="NAME", help="show the path to this task, not to the last one")
        parser.add_argument("--at", metavar="TIME", help="the run as it stood at this ISO 8601 time")
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        stored = load_run(find_run(options["run"]).id)
        explanation = explain(stored, options["task"], options["at"])
        ahead = outlook(stored, explanation.at, simulate_each)
        explanation, cards = advised(explanation, True, finishes), [(stored.row, it) for it in ahead.cards]
        advice = {} if explanation.at else for_cards(cards, True, finishes)
        hits = impact(stored, explanation.target, explanation.at, seconds=inf)
        if options["json"]:
            self.print_json(as_json(explanation, ahead, advice, hits))
            return
        console, explanation = self.console(), looking_ahead(explanation, ahead.prediction)
        console.print(_heading(explanation), "", sep="\n")
        if explanation.target:
            console.print("The run as a whole", style="bold")
        for sentence in explanation.diagnosis:
            console.print(styled(sentence))
        for card in ahead.cards:
            console.print("", *_card(card), sep="\n")
            if best := advice.get(key_of(stored.row, card)):
                console.print(styled(["  ", *best.sentence]))
        if hits.hits:
            console.print(
                f"\nDownstream, {'this holds up' if hits.has_failed else 'these wait for it'}:", style="bold"
            )
        for hit in hits.hits:
            console.print(printable(f"  {hit_text(hit, hits.has_failed, _time)}"))
        if explanation.path_note and (explanation.path or explanation.target):
            console.print("", styled(explanation.path_note), sep="\n")
        if (full := explanation.full_path) and full.crosses:
            console.print("", _table(full.chain.as_one, full, "Full path"), sep="\n")
        elif explanation.path:
            console.print("", _table(explanation.run, explanation.path, "Critical path"), sep="\n")
        peak = explanation.scheduling.running.peak
        console.print(f"\nParallelism: {peak:.0f} at the peak, {explanation.average:.1f} on average.")
        for finding in explanation.findings:
            console.print(Text.assemble((f"{finding.kind.capitalize()}: ", "bold"), styled(finding.text)))


def _heading(explanation: Explanation) -> Text:
    row, counted = explanation.stored.row, explanation.figures
    return Text.assemble(
        (printable(f"Run {row.id}: {row}"), "bold"),
        " (stale: its source has gone silent)" if row.stale and not explanation.at else "",
        f"\n{count(counted.task_count, 'task')}, {count(counted.try_count, 'try', 'tries')},"
        f" processing time {duration(counted.processing_time)}, busy time {duration(counted.busy_time)}",
    )


def _time(moment: datetime | None) -> str:
    return clock(moment, "%Y-%m-%d %H:%M:%S %Z")


def _card(card: Card) -> Iterator[Text]:
    actual, reference = map(share_in_percent, (card.actual_progress, card.reference_progress))
    ahead = card.earliest and not card.reached
    yield Text.assemble(
        (printable(f"{card.name}: "), "bold"),
        (card.title, COLOURS.get(card.status, "")),
        printable(f". {card.text}."),
    )
    facts = {
        "Deadline": card.deadline and _time(card.deadline),
        "Reference finish": card.reference_finish and _time(card.reference_finish),
        "Finished" if card.reached else "Estimated finish": card.estimated_finish
        and _time(card.estimated_finish),
        "10–90% band": ahead and f"{_time(card.earliest)} to {_time(card.latest)}",
        "Chance of a miss": ahead and card.deadline and chance_text(card.miss_probability or 0),
        "Latest start": card.latest_start and _time(card.latest_start),
        "Work done": not card.reached and f"{actual} (reference: {reference})",
        "Blocker": card.blocker and f"{card.blocker.label} ({card.blocker.state})",
        "Fell behind": card.fell_behind_at
        and _time(card.fell_behind_at)
        + (f", during {card.fell_behind_during.label}" if card.fell_behind_during else ""),
    }
    yield from (Text(printable(f"  {name:18}{value}")) for name, value in facts.items() if value)
    yield from (Text(printable(f"  {note}"), "dim") for note in [*card.notes, card.backtest] if note)


def _table(run: Snapshot, path: CriticalPath, title: str) -> Table:
    sums = {
        "Wait": duration(path.wait),
        "Retry": duration(path.retry),
        "Work": duration(path.work),
        "Gain": "",
    }
    table = Table(
        Column("Task", duration(path.length), overflow="fold"),
        *(Column(name, total, justify="right", no_wrap=True) for name, total in sums.items()),
        Column("Waited for (~ is inferred)", overflow="fold"),
        title=Text(printable(f"{title} to {path.target}"), "bold"),
        title_justify="left",
        box=box.SIMPLE,
        show_footer=True,
        show_edge=False,
    )
    for left_out, link in path.largest_links(MOST_ROWS):
        if left_out:
            table.add_row(f"({count(left_out, 'shorter step')})", style="dim")
        reasons = [
            styled([f"{'~' if reason.inferred else ''}{duration(reason.seconds)}: ", *describe(run, reason)])
            for reason in link.reasons
            if reason.kind != "handover" or len(link.reasons) == 1
        ]
        seconds = (link.step.wait, link.step.retry, link.step.work, link.gain)
        cells = map(share, seconds)
        table.add_row(
            styled([link.step.task.title, " (predicted)" * path.is_predicted(link)]),
            *cells,
            Text("\n").join(reasons),
        )
    if len(path.links) > MOST_ROWS:
        table.caption = f"--json has all {len(path.links):,} steps."
    return table
