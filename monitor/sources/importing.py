"""Imports a set of files: all of them or, if any is refused, none."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from django.db import transaction

from monitor.documents.schema import RunDocument
from monitor.following import lineage
from monitor.locks import IMPORT_LOCK, take_turn
from monitor.refusals import Refusal, place
from monitor.sources.context import Context, InputFile, Options, PassedOver
from monitor.sources.csv.reader import read_table
from monitor.sources.dbt.artifacts import ended_at
from monitor.sources.dbt.reader import read_invocation
from monitor.sources.files import Kind, kind_of
from monitor.sources.json_file import read_documents
from monitor.sources.openlineage.facts import Notice
from monitor.sources.openlineage.reader import read_file
from monitor.sources.stored import StoredRuns
from monitor.store.write import Receipt, store

TASKS_PER_BATCH = 20_000


@dataclass(frozen=True, slots=True)
class Remark:
    file: str
    text: str


@dataclass(slots=True)
class Report:
    receipts: dict[int, Receipt] = field(default_factory=dict)
    notes: list[Remark] = field(default_factory=list)
    passed_over: list[Remark] = field(default_factory=list)

    @property
    def runs(self) -> list[Receipt]:
        return list(self.receipts.values())

    def as_json(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "runs": [asdict(receipt) for receipt in self.runs],
            "notes": [asdict(note) for note in self.notes],
            "passed_over": [asdict(remark) for remark in self.passed_over],
        }


@dataclass(frozen=True, slots=True)
class _Job:
    file: InputFile
    kind: Kind
    manifest: InputFile | None = None


@transaction.atomic
def import_files(
    files: list[InputFile], options: Options, progress: Callable[[str, int], None] = lambda name, tasks: None
) -> Report:
    # Imports lock scenarios as they come to them, so two at once could deadlock.
    take_turn(IMPORT_LOCK)
    report = Report()
    events: list[Notice] = []
    for job in _jobs(files, options):
        progress(job.file.name, 0)
        try:
            with place(job.file.name):
                if job.kind == "openlineage":
                    events += read_file(job.file, options)
                    continue
                for batch, tasks in _batches(_read(job, options, report)):
                    for receipt in store(batch):
                        report.receipts.setdefault(receipt.id, receipt)
                    progress(job.file.name, tasks)
        except PassedOver as reason:
            report.passed_over.append(Remark(job.file.name, str(reason)))
    # The file transport writes a file for each event, so they are taken together.
    for receipt in _store_events(events, options) if events else ():
        report.receipts.setdefault(receipt.id, receipt)
    return report


def _store_events(events: list[Notice], options: Options) -> Iterator[Receipt]:
    lineage.keep(events)
    settings = {name: it for name, it in (("limit", options.limit), ("timezone", options.timezone)) if it}
    for groups in lineage.batches(lineage.touched_by({it.run_id for it in events})):
        yield from lineage.fold(groups, settings)


def _read(job: _Job, options: Options, report: Report) -> Iterable[RunDocument]:
    context = Context(options, StoredRuns(), lambda text: report.notes.append(Remark(job.file.name, text)))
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


def _batches(documents: Iterable[RunDocument]) -> Iterator[tuple[list[RunDocument], int]]:
    batch: list[RunDocument] = []
    tasks, any_run = 0, False
    for document in documents:
        batch.append(document)
        tasks, any_run = tasks + len(document["tasks"]), True
        if tasks + len(batch) >= TASKS_PER_BATCH:
            yield batch, tasks
            batch, tasks = [], 0
    if batch:
        yield batch, tasks
    if not any_run:
        raise PassedOver("it holds no run")
