from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from analytics.explaining.explanation import explain
from monitor.refusals import Refusal
from monitor.sources.context import FORMATS, InputFile, Options
from monitor.sources.files import files_at, local_file
from monitor.sources.forms import OptionsForm
from monitor.sources.importing import Report, import_files
from monitor.store.read import load_run
from monitor.wording import count
from tasker_site import terminal
from tasker_site.address import how_to_open
from tasker_site.terminal import printable, styled

MOST_DIAGNOSED = 50


class Command(terminal.Command):
    help = "Import runs from dbt, CSV files, OpenLineage events or run documents."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("paths", metavar="PATH", nargs="+", help="files or folders; - is standard input")
        add("--format", choices=FORMATS, help="default: detect it")
        add("--scenario", help="the scenario's name")
        add("--namespace", help="default: default")
        add("--key", help="the run's key; with --scenario, it joins dbt invocations into one run")
        add("--limit", type=int, help="the most tasks that were allowed to run at once")
        add("--timezone", help="the run's zone, in which times without one are read (default: UTC)")
        add("--column", action="append", metavar="OURS=THEIRS", help="CSV: map a header, as in task=Jobname")
        add("--dependencies", metavar="FILE", help="CSV: a file of task,after rows")
        add("--day-first", action="store_true", help="CSV: 04/03/2026 is 4 March")
        add("--month-first", action="store_true", help="CSV: 04/03/2026 is 3 April")
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            dependencies = local_file(Path(options["dependencies"])) if options["dependencies"] else None
            chosen = OptionsForm(options).options(dependencies)
            report = self._import(files_at(options["paths"], chosen.format), chosen)
        except Refusal as refusal:
            raise Refusal(f"{refusal}\nNothing was stored.") from None
        errors = self.console(errors=True)
        for note in report.notes:
            errors.print(printable(f"{note.file}: {note.text}"), style="dim", soft_wrap=True)
        for passed in report.passed_over:
            errors.print(
                printable(f"{passed.file}: passed over: {passed.text}"), style="yellow", soft_wrap=True
            )
        if options["json"]:
            self.print_json(report.as_json())
        else:
            self._summarise(report)

    def _import(self, files: list[InputFile], options: Options) -> Report:
        console = self.console(errors=True)
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:,} tasks"),
        )
        with Progress(
            *columns, TimeElapsedColumn(), console=console, transient=True, disable=not console.is_terminal
        ) as bar:
            job = bar.add_task("", total=None)
            return import_files(
                files,
                options,
                lambda name, tasks: bar.update(job, description=printable(name), advance=tasks),
            )

    def _summarise(self, report: Report) -> None:
        console, runs = self.console(), report.runs
        if len(runs) > MOST_DIAGNOSED:
            console.print(f"The last {MOST_DIAGNOSED} of {len(runs):,} runs:")
        for receipt in runs[-MOST_DIAGNOSED:]:
            stored = load_run(receipt.id)
            heading = printable(f"Run {receipt.id}, {stored.row}{' (stale)' if stored.row.stale else ''}. ")
            console.print(
                Text.assemble((heading, "bold"), styled(explain(stored).diagnosis[0])), soft_wrap=True
            )
        updated = sum(not receipt.created for receipt in runs)
        console.print(
            f"\nImported {count(len(runs), 'run')}" + (f" ({updated:,} stored before)." if updated else ".")
        )
        if runs:
            console.print(how_to_open(runs[-1].id), soft_wrap=True)
