"""Stores what files say of runs: merged where it only adds, and otherwise as the person has chosen."""

from collections import defaultdict
from collections.abc import Iterable
from zoneinfo import ZoneInfo

from monitor.documents.contradictions import Comparison, agree, clock, source_differences
from monitor.documents.merge import ids_agree, keep_milestones, merged, recomputed
from monitor.documents.schema import AttemptDocument, RunDocument
from monitor.importing.report import ImportedRun
from monitor.lib.refusals import quote
from monitor.lib.wording import count, listing, plain
from monitor.sources.context import Conflicts, Reading
from monitor.sources.stored import RunName, RunSpan, StoredRuns, name_of
from monitor.store.removal import remove_named_runs
from monitor.store.write import Receipt, store

OF_THIS_IMPORT = " (that is from another file of this import)"


class Reconciler:
    def __init__(self, conflicts: Conflicts) -> None:
        self._conflicts = conflicts
        self.written_by: dict[RunName, object] = {}  # the last table or file of this import that told of it
        self._runs: dict[RunName, ImportedRun] = {}
        self._differences: defaultdict[RunName, list[str]] = defaultdict(list)
        self._unsettled: set[RunName] = set()
        self._replaced: set[RunName] = set()
        self._shrunk: dict[RunName, RunDocument] = {}  # as they were before they were replaced
        self._batch: dict[int, tuple[Reading, object]] = {}

    def store(self, readings: list[Reading]) -> None:
        self._batch, superseded = {}, list[RunName]()
        for reading in readings:
            name = name_of(reading.document)
            self._batch[id(reading.document)] = reading, self.written_by.get(name)
            self.written_by[name] = reading.origin
            superseded += reading.supersedes
            superseded += [(*name[:2], it.key) for it in reading.rivals if self._supersedes(reading, it)]
        self._count(store([it.document for it in readings], combine=self._combine))
        remove_named_runs(superseded)
        for name in superseded:
            self._runs.pop(name, None)

    def _count(self, receipts: Iterable[Receipt]) -> None:
        for it in receipts:
            name = it.namespace, it.scenario, it.key
            if (run := self._runs.get(name)) is None:
                run = self._runs[name] = ImportedRun(it.id, *name, it.created, "unchanged", [])
            if it.changed:
                run.status = "replaced" if name in self._replaced else "new" if run.created else "added"
            if name in self._differences:
                run.differences = self._differences[name]
                if name in self._unsettled:
                    run.status = "conflict"
                elif name in self._replaced and run.differences:
                    run.status = "replaced"

    @property
    def runs(self) -> list[ImportedRun]:
        return list(self._runs.values())

    def _supersedes(self, reading: Reading, rival: RunSpan) -> bool:
        name, zone = name_of(reading.document), reading.document.get("timezone", "UTC")
        start = rival.start.astimezone(ZoneInfo(rival.zone or "UTC"))
        is_ours = self.written_by.get((*name[:2], rival.key), reading.origin) is not reading.origin
        said = f"it seems to be the stored run {quote(rival.key)}, which began at {clock(start)} {start:%Z}"
        said += f"; the file is read in {zone}" * (zone != (rival.zone or "UTC"))
        self._differences[name].append(said + OF_THIS_IMPORT * is_ours)
        if self._conflicts == "replace" and not is_ours:
            self._replaced.add(name)
            return True
        if self._conflicts != "add":
            self._unsettled.add(name)
        return False

    def _recomputed(self, stored: RunDocument, reading: Reading) -> RunDocument:
        """A run that is worked out from all of its events cannot be added to another source's."""
        incoming = reading.document
        if stored.get("source_system") not in reading.replaces:
            self._differences[name_of(incoming)] += source_differences(stored, incoming) or [
                "the stored run comes from a run document, and the file has events"
            ]
            (self._replaced if self._conflicts == "replace" else self._unsettled).add(name_of(incoming))
        return recomputed(stored, incoming)

    def _combine(self, stored: RunDocument, incoming: RunDocument) -> RunDocument:
        name, (reading, earlier) = name_of(incoming), self._batch[id(incoming)]
        if reading.replaces:
            return self._recomputed(stored, reading)
        if reading.scope == "sequel" or earlier is reading.origin:  # a file may be a stream of updates
            return merged(stored, incoming)
        comparison = Comparison(stored, incoming, reading.scope == "whole")
        found = [*reading.doubts, *comparison.differences()]
        if not found and reading.scenario_guessed:
            found = _of_another_pipeline(stored, comparison.strangers())
        if self._conflicts == "replace" and earlier is None:
            self._replaced.add(name)
            self._differences[name] += found
            if not found and (dropped := _dropped(stored, incoming)):
                self._shrunk[name] = stored
                self._differences[name] += dropped
            if "milestones" not in incoming:
                keep_milestones(stored, incoming)
            return incoming
        self._differences[name] += [it + OF_THIS_IMPORT * bool(earlier) for it in found]
        if found and self._conflicts != "add":
            self._unsettled.add(name)
            return stored
        run = merged(stored, incoming, _are_one if comparison.restates else ids_agree)
        if name in self._shrunk:  # a later file may bring back what the first one lacked
            self._differences[name] = _dropped(self._shrunk[name], run)
        elif reading.scope == "whole" and not (found or earlier) and (kept := comparison.left_out()):
            self._differences[name].append(f"it keeps {plain(listing(kept))}, which the file lacks")
        return run


def _are_one(stored: AttemptDocument, incoming: AttemptDocument) -> bool:
    return agree(stored, incoming) or ("id" in stored and stored["id"] == incoming.get("id"))


def _of_another_pipeline(stored: RunDocument, strangers: list[str]) -> list[str]:
    """Two teams may each have a nightly.csv."""
    known = [task["name"] for task in stored["tasks"]]
    if not (strangers and known) or StoredRuns().have_run_together(
        stored["namespace"], stored["scenario"], known, strangers
    ):
        return []
    new, old = plain(listing(strangers)), plain(listing(known))
    return [f"the file has {new}, and nothing in common with the stored {old}"]


def _dropped(stored: RunDocument, incoming: RunDocument) -> list[str]:
    kept = {task["name"]: len(task.get("attempts", ())) for task in incoming["tasks"]}
    tasks = [task["name"] for task in stored["tasks"] if task["name"] not in kept]
    tries = sum(
        max(len(it["attempts"]) - kept[it["name"]], 0) for it in stored["tasks"] if it["name"] in kept
    )
    lost = [plain(listing(tasks)), count(tries, "attempt") if tries else ""]
    return [f"the file lacks {it} of the stored run" for it in lost if it]
