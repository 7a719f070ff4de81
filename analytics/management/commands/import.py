from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from rich import progress
from rich.table import Table
from rich.text import Text

from analytics.explaining.explanation import explain
from monitor.importing.files import files_at, local_file
from monitor.importing.forms import OptionsForm
from monitor.importing.importer import Importer
from monitor.importing.progress import Progress
from monitor.importing.report import Conflict, Report
from monitor.lib import terminal
from monitor.lib.console_url import how_to_open
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import printable, styled
from monitor.lib.wording import count, duration, excerpt, listing, plain
from monitor.sources.context import IGNORE, TablePreview
from monitor.sources.registry import READERS, SOURCES
from monitor.store.read import load_run

MOST_DIAGNOSED = 50


class Command(terminal.Command):
    help = f"Import runs from files: {plain(listing([it.title for it in SOURCES.values() if it.reader], 9))}."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("paths", metavar="PATH", nargs="+", help="files or folders; - is standard input")
        add("--dry-run", action="store_true", help="show how the files are understood, and store nothing")
        add("--replace", action="store_true", help="the files are the whole truth for their runs")
        add("--add", action="store_true", help="keep both where a file contradicts a stored run")
        add("--format", choices=list(READERS), help="default: detect it")
        add("--scenario", help="the scenario's name")
        add("--namespace", help="default: default")
        add("--key", help="the run's key; with --scenario, it joins several invocations into one run")
        add("--limit", type=int, help="the most tasks that were allowed to run at once")
        add("--timezone", help="the run's zone, in which times without one are read (default: UTC)")
        add("--column", action="append", metavar="OURS=THEIRS", help="CSV: map a header, as in task=Jobname")
        add("--dependencies", metavar="FILE", help="CSV: a file of task,after rows")
        add("--day-first", action="store_true", help="CSV: 04/03/2026 is 4 March")
        add("--month-first", action="store_true", help="CSV: 04/03/2026 is 3 April")
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            report = self._import(options)
        except Refusal as refusal:
            raise Refusal(f"{refusal}\nNothing was stored.") from None
        if options["json"]:
            self.print_json(report.as_json())
        elif options["dry_run"]:
            self._list_runs(report)
        else:
            self._summarise(report)
        if "conflict" in report.counts:
            raise Conflict(report)

    def _import(self, options: dict[str, Any]) -> Report:
        dependencies = local_file(Path(options["dependencies"])) if options["dependencies"] else None
        chosen, errors = OptionsForm(options).options(dependencies), self.console(errors=True)
        columns = (
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeElapsedColumn(),
        )
        bar = progress.Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
        job = bar.add_task("", total=100)

        def show(now: Progress | None) -> None:
            text = f"{now.percent}%, {count(now.tasks, 'task')}" if now else "waiting for another import"
            bar.update(job, description=text, completed=now.percent if now else 0)

        importer = Importer(files_at(options["paths"], chosen.format), chosen, watcher=show)
        try:
            with bar:
                return importer.preview() if options["dry_run"] else importer.store(terminal.user_name())
        finally:
            self._tell_how_it_was_read(
                importer.report, with_tables=options["dry_run"] and not options["json"]
            )

    def _tell_how_it_was_read(self, report: Report, with_tables: bool) -> None:
        errors = self.console(errors=True)
        for table in report.tables if with_tables else ():
            self._show_table(table)
        for note in report.notes:
            errors.print(printable(f"{note.file}: {note.text}"), style="dim", soft_wrap=True)
        for passed in report.passed_over:
            errors.print(
                printable(f"{passed.file}: passed over: {passed.text}"), style="yellow", soft_wrap=True
            )

    def _show_table(self, it: TablePreview) -> None:
        console, table = self.console(), Table(box=None, pad_edge=False)
        used = [
            at for at, role in enumerate(it.roles) if role not in ("", IGNORE) or at in it.possible_states
        ]
        for at in used or range(len(it.header)):
            table.add_column(Text(printable(f"{it.header[at]}\n= {it.roles[at] or '?'}")), overflow="fold")
        for row in it.rows:
            cells = (excerpt(row[at], 40) if at < len(row) else "" for at in used or range(len(it.header)))
            table.add_row(*(Text(printable(cell)) for cell in cells))
        zone = f", with times in {it.zone}" if it.zone else ""
        console.print(printable(f"{it.file}{f', sheet {it.sheet}' if it.sheet else ''}{zone}:"), style="bold")
        console.print(table, "")

    def _list_runs(self, report: Report) -> None:
        console = self.console()
        for run, row in report.shown:
            line = f"{run.status_in_words:12} {run}"
            if run.status != "conflict":
                length = "" if row.duration is None else f", {duration(row.duration)}"
                line += f": {row.state}, {count(row.task_count, 'task')}{length}"
            console.print(printable("\n    ".join([line, *run.differences])), soft_wrap=True)
        if hidden := len(report.runs) - len(report.shown):
            console.print(f"and {hidden:,} more, which --json lists")
        console.print(f"\nThis would be {report.summary}. Nothing was stored.")

    def _summarise(self, report: Report) -> None:
        console, ids = self.console(), [run.id for run in report.runs if run.id]
        if len(ids) > MOST_DIAGNOSED:
            console.print(f"The last {MOST_DIAGNOSED} of {len(ids):,} runs:")
        for stored in map(load_run, ids[-MOST_DIAGNOSED:]):
            heading = printable(
                f"Run {stored.row.id}, {stored.row}{' (stale)' if stored.row.stale else ''}. "
            )
            console.print(
                Text.assemble((heading, "bold"), styled(explain(stored).diagnosis[0])), soft_wrap=True
            )
        console.print(f"\nImported {report.summary}.")
        if "new" in report.counts and "replaced" not in report.counts:
            console.print(
                f"`{terminal.command_name()} remove --import {report.id}` removes the runs that it made."
            )
        if ids:
            console.print(how_to_open(ids[-1]), soft_wrap=True)
