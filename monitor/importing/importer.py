"""Imports a set of files: all of them or, if any is refused, none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from django.db import transaction

from monitor.documents.values import clean_message
from monitor.following import lineage
from monitor.importing.files import Kind, kind_of
from monitor.importing.progress import Meter, Watcher
from monitor.importing.reconciling import Reconciler
from monitor.importing.removing import REPLACED
from monitor.importing.report import Conflict, ImportedRun, Remark, Report
from monitor.importing.stored import StoredRuns
from monitor.lib.locks import IMPORT_LOCK, patiently
from monitor.lib.refusals import Refusal, place
from monitor.lib.wording import listing, plain
from monitor.models import AppliedScenario, Import, Run
from monitor.sources.context import Context, InputFile, Options, PassedOver, Reading
from monitor.sources.csv.reader import read_table
from monitor.sources.dbt.artifacts import ended_at
from monitor.sources.dbt.reader import read_invocation
from monitor.sources.json_file import read_documents
from monitor.sources.openlineage.facts import Notice
from monitor.sources.openlineage.reader import read_file
from monitor.store import audit_log
from monitor.store.announcing import announce

TASKS_PER_BATCH = 20_000


@dataclass(frozen=True, slots=True)
class _Job:
    file: InputFile
    kind: Kind
    manifest: InputFile | None = None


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
        jobs, events = _jobs(self._files, self._options), list[Notice]()
        meter = Meter(len(jobs), self._ticket, self._watcher)
        for meter.file, job in enumerate(jobs):
            meter.advance(0)
            try:
                with place(job.file.name):
                    if job.kind == "openlineage":
                        events += read_file(job.file, self._options)
                        continue
                    for batch, tasks in _batches(_read(job, self._context(job.file, meter))):
                        self._reconciler.store(batch)
                        meter.tasks += tasks
            except PassedOver as reason:
                self.report.passed_over.append(Remark(job.file.name, str(reason)))
        if events:  # the file transport writes a file for each, so they are taken together
            self._write_events(events)

    def _write_events(self, events: list[Notice]) -> None:
        options = self._options
        if options.conflicts == "replace":
            lineage.forget({it.group for it in events})
        lineage.keep(events)
        settings = {name: it for name, it in (("limit", options.limit), ("timezone", options.timezone)) if it}
        for groups in lineage.batches(lineage.touched_by({it.run_id for it in events})):
            self._reconciler.count(lineage.fold(groups, settings, self._reconciler.with_events))

    def _context(self, file: InputFile, meter: Meter) -> Context:
        stored = StoredRuns(self._reconciler.written_by if self._options.conflicts == "replace" else None)
        notes, tables = self.report.notes, self.report.tables
        return Context(
            self._options,
            stored,
            lambda text: notes.append(Remark(file.name, text)),
            tables.append,
            meter.advance,
        )


def _read(job: _Job, context: Context) -> Iterable[Reading]:
    match job.kind:
        case "json":
            return read_documents(job.file, context)
        case "csv":
            return read_table(job.file, context)
        case "results":
            return [read_invocation(job.file, job.manifest, context)]
        case "manifest":
            raise Refusal("a manifest holds the graph but no run; add the run_results.json that goes with it")
        case _:
            raise PassedOver("this dbt artifact holds no run")


def _jobs(files: list[InputFile], options: Options) -> list[_Job]:
    kinds = [(file, kind_of(file, options.format)) for file in files]
    folders: defaultdict[str, tuple[list[InputFile], list[InputFile]]] = defaultdict(lambda: ([], []))
    for file, kind in kinds:
        if kind in ("results", "manifest"):
            folders[file.folder][kind == "manifest"].append(file)
    invocations = [job for results, manifests in folders.values() for job in _paired(results, manifests)]
    if len(invocations) > 1:
        # Oldest first, so that a retry finds the run that it belongs to.
        invocations.sort(key=lambda job: ended_at(job.file) if job.kind == "results" else 0)
    return invocations + [_Job(file, kind) for file, kind in kinds if kind not in ("results", "manifest")]


def _paired(results: list[InputFile], manifests: list[InputFile]) -> list[_Job]:
    if not results:
        return [_Job(manifests[0], "manifest")]
    if len(manifests) <= 1:
        return [_Job(file, "results", manifests[0] if manifests else None) for file in results]
    if len(manifests) != len(results):
        raise Refusal(
            f"there are {len(results)} dbt results and {len(manifests)} manifests;"
            " give one manifest for all, or one for each in the same order"
        )
    return [_Job(file, "results", manifest) for file, manifest in zip(results, manifests, strict=True)]


def _batches(readings: Iterable[Reading]) -> Iterator[tuple[list[Reading], int]]:
    batch: list[Reading] = []
    tasks, any_run = 0, False
    for reading in readings:
        batch.append(reading)
        tasks, any_run = tasks + len(reading.document["tasks"]), True
        if tasks + len(batch) >= TASKS_PER_BATCH:
            yield batch, tasks
            batch, tasks = [], 0
    if batch:
        yield batch, tasks
    if not any_run:
        raise PassedOver("it holds no run")
