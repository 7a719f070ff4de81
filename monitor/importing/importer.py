"""Imports a set of files: all of them or, if any is refused, none."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial

from django.db import transaction

from monitor.documents.values import clean_message
from monitor.importing.files import parts_of
from monitor.importing.progress import Meter, Watcher
from monitor.importing.reconciling import Reconciler
from monitor.importing.removing import REPLACED
from monitor.importing.report import Conflict, ImportedRun, Remark, Report
from monitor.lib.locks import IMPORT_LOCK, patiently
from monitor.lib.refusals import Refusal, place
from monitor.lib.wording import listing, plain
from monitor.models import AppliedScenario, Import, Run
from monitor.sources.context import Context, InputFile, Options, PassedOver, Reading, in_batches
from monitor.sources.stored import StoredRuns
from monitor.store import audit_log
from monitor.store.announcing import announce


class Importer:
    """Its `report` also tells how far a refused import came."""

    def __init__(
        self, files: list[InputFile], options: Options, ticket: str = "", watcher: Watcher = lambda _: None
    ) -> None:
        self.report, self._files, self._options = Report(), files, options
        self._ticket, self._watcher = ticket, watcher
        self._reconciler = Reconciler(options.conflicts)

    def store(self, who: str) -> Report:
        self._in_turn(who)
        if "conflict" in self.report.counts:
            raise Conflict(self.report)
        return self.report

    def preview(self) -> Report:
        """It is the import itself, taken back, so that the two cannot disagree."""
        self._in_turn(None)
        return self.report

    def _in_turn(self, who: str | None) -> None:
        # Imports lock scenarios as they come to them, so two at once could deadlock.
        try:
            patiently(partial(self._attempt, who), IMPORT_LOCK, waiting=lambda: self._watcher(None))
        except Refusal:
            self._stamp_applied_scenarios()
            raise
        if self.report.id is None:
            self._stamp_applied_scenarios()

    def _attempt(self, who: str | None) -> None:
        self._write_all()
        runs = self.report.runs = self._reconciler.runs
        if who is None or "conflict" in self.report.counts:
            shown = self.report.most_telling()
            rows = Run.objects.defer("details").in_bulk([it.id for it in shown])
            self.report.shown = [(it, rows[it.id]) for it in shown if it.id in rows]
            transaction.set_rollback(True)
            for run in (it for it in runs if it.created):
                run.id = None
        elif any(run.status != "unchanged" for run in runs):
            self._record(who, runs)

    def _record(self, who: str, runs: list[ImportedRun]) -> None:
        self.report.id = Import.objects.create(
            who=who,
            files=[str(clean_message(file.name)) for file in self._files],
            scenarios=sorted({run.scenario for run in runs}),
            summary=self.report.summary,
            own_runs=[run.id for run in runs if run.status in ("new", "replaced")],
            extended_runs=[run.id for run in runs if run.status == "added"],
        ).id
        if replaced := [str(run) for run in runs if run.status == "replaced"]:
            audit_log.record(who, REPLACED, f"replaced {plain(listing(replaced))} by import {self.report.id}")

    def _stamp_applied_scenarios(self) -> None:
        """The dispatcher leaves the stamp to whoever holds a scenario, and ours may have been taken back."""
        names = {name[1] for name in self._reconciler.written_by}
        announce([], AppliedScenario.objects.filter(scenario__name__in=names).values_list("pk", flat=True))

    def _write_all(self) -> None:
        parts = parts_of(self._files, self._options)
        meter = Meter(len(parts), self._ticket, self._watcher)
        for meter.file, part in enumerate(parts):
            meter.advance(0)
            try:
                with place(part.name) if part.name else nullcontext():
                    readings = part.read(self._context(part.name, meter))
                    for batch, tasks in () if readings is None else _batches(readings):
                        self._reconciler.store(batch)
                        meter.tasks += tasks
            except PassedOver as reason:
                self.report.passed_over += [Remark(part.name, str(reason))] if part.name else []

    def _context(self, file: str, meter: Meter) -> Context:
        stored = StoredRuns(self._reconciler.written_by if self._options.conflicts == "replace" else None)
        notes, tables = self.report.notes, self.report.tables
        return Context(
            self._options,
            stored,
            lambda text: notes.append(Remark(file, text)),
            tables.append,
            meter.advance,
        )


def _batches(readings: Iterable[Reading]) -> Iterator[tuple[list[Reading], int]]:
    batch = None
    for batch in in_batches(readings):
        yield batch
    if batch is None:
        raise PassedOver("it holds no run")
