import datetime as dt
import sys
from argparse import ArgumentTypeError
from collections import Counter
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from monitor.dispatch.leadership import dispatch, has_leader
from monitor.dispatch.restored import is_paused
from monitor.dispatch.schedules import next_key
from monitor.dispatch.starting import start_runs
from monitor.dispatch.waits import queue_waits_of
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from monitor.lib.terminal import command_name, printable
from monitor.lib.wording import duration, listing, plain
from monitor.models import QueueWait, Run, Scenario, Task
from monitor.store.lookup import find_scenario


class Command(terminal.Command):
    help = "Start a run of an applied scenario, or one for each date of a range."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("scenario", metavar="SCENARIO")
        add("--date", type=_date, help="the processing date (default: today, in the scenario's zone)")
        add(
            "--from",
            dest="first",
            type=_date,
            metavar="DATE",
            help="the first date of a backfill (default: today)",
        )
        add("--to", dest="last", type=_date, metavar="DATE", help="its last date")
        add("--iteration", default="", help="for another run of the same date")
        add("--reason", default="", help="for the log")
        add(
            "--wait",
            action="store_true",
            help="until they end; it dispatches them itself if nothing else does",
        )
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if (options["first"] and not options["last"]) or (options["date"] and options["last"]):
            raise Refusal("give --date, or --to with or without --from")
        if (scenario := find_scenario(options["scenario"])) is None:
            raise Refusal(
                f"there is no scenario {quote(options['scenario'])}; `{command_name()} apply FILE` stores one"
            )
        if is_paused():
            raise Refusal(f"this is a restored copy, which runs nothing until `{command_name()} resume`")
        first = options["date"] or options["first"]
        receipts = start_runs(
            scenario, terminal.user_name(), first, options["last"], options["iteration"], options["reason"]
        )
        ids, errors = [receipt.id for receipt in receipts], self.console(errors=True)
        if scenario.applied.paused:
            errors.print(
                "The scenario is paused, so no task starts until someone resumes it.", style="yellow"
            )
        if next_key(scenario.applied) in {receipt.key for receipt in receipts}:
            errors.print(
                "This takes the place of the next scheduled run; --iteration avoids that.", style="yellow"
            )
        if options["wait"]:
            self._wait(ids, scenario)
        elif not has_leader():
            errors.print(
                f"No dispatcher is up. `{command_name()} serve` has one, and so does --wait.", style="yellow"
            )
        runs = Run.objects.select_related("scenario").in_bulk(ids)
        if options["json"]:
            self.print_json({"runs": [{**asdict(it), "state": runs[it.id].state} for it in receipts]})
        else:
            self.stdout.write("\n".join(printable(_line(runs[run_id])) for run_id in ids))
        if options["wait"] and any(run.state != "finished" for run in runs.values()):
            sys.exit(1)

    def _wait(self, ids: list[int], scenario: Scenario) -> None:
        console, told = self.console(errors=True), set[str]()
        # Its earlier runs too, which these may have to wait for.
        going = set(scenario.runs.filter(state__in=ACTIVE_RUN_STATES).values_list("id", flat=True))
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            job = bar.add_task("", total=None)

            def have_ended() -> bool:
                rows = list(
                    Run.objects.filter(id__in=ids).values_list("state", "task_states", "completed_count")
                )
                states = sum((Counter(it[1]) for it in rows), Counter[str]())
                others = ", ".join(f"{states[it]} {it}" for it in ("running", "error", "held") if states[it])
                bar.update(job, total=states.total(), completed=sum(it[2] for it in rows), description=others)
                for subject in (_earlier_runs_in_the_way(scenario, ids) | _awaited(ids)) - told:
                    console.print(printable(f"Waiting for {subject}."), markup=False)
                    told.add(subject)
                return not any(it[0] in ACTIVE_RUN_STATES for it in rows)

            try:
                dispatch(have_ended, only=going)
            except KeyboardInterrupt:
                console.print(
                    "Tasks that have started continue, and the next dispatcher takes up the rest."
                    f" `{command_name()} cancel {ids[0]}` ends the run."
                )
                raise


def _earlier_runs_in_the_way(scenario: Scenario, ids: list[int]) -> set[str]:
    queue_waits = {
        it.holders[0][0]: it.subject for it in QueueWait.objects.filter(reason="earlier_date") if it.holders
    }
    in_the_way = scenario.runs.filter(id__in=queue_waits).exclude(id__in=ids, state__in=ACTIVE_RUN_STATES)
    return {queue_waits[run.id] + ", which has failed" * (run.state == "error") for run in in_the_way}


def _awaited(ids: list[int]) -> set[str]:
    """What their tasks wait for in other scenarios."""
    linked = Task.objects.filter(run_id__in=ids[:1], state="waiting", details__has_key="waits_for")
    waits = queue_waits_of(linked.select_related("run", "named_task")).values()
    return {it.subject for it in waits if it.reason == "sensor"}


def _line(run: Run) -> str:
    if run.state in ACTIVE_RUN_STATES:
        return f"Run {run.id}, {run}: started."
    failed = (
        Task.objects.filter(run=run, state="error")
        .order_by("finished_at")
        .values_list("named_task__name", flat=True)
    )
    cause = (
        f" {plain(listing(list(failed)))} failed; `{command_name()} explain {run.id}` says more."
        if failed
        else ""
    )
    ending = {"finished": "finished in", "error": "failed after", "cancelled": "was cancelled after"}[
        run.state
    ]
    return f"Run {run.id}, {run}: {ending} {duration(run.duration or 0)}.{cause}"


def _date(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{quote(text)} should be a date such as 2026-03-14") from None
