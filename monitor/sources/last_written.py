"""For a follower that works a run out as a whole: finds the few tasks that have to be written."""

from dataclasses import dataclass
from typing import Any

from monitor.documents.merge import with_tasks_of
from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.store.narrow.step import Update
from monitor.store.read import run_rows

Json = dict[str, Any]
CARRIED = "namespace", "scenario", "key", "state", "caveat"
NOT_COMPARED = dict.fromkeys(("tasks", "caveat"))


@dataclass(frozen=True, slots=True)
class LastWritten:
    """A running run, while the stored one has exactly the tasks of this document."""

    document: Json
    revision: int

    @classmethod
    def of(cls, document: Json, run_id: int) -> "LastWritten | None":
        """Call it in the transaction of a whole write. None if that has kept more than the document has."""
        if document["state"] != "running":
            return None
        (row,), tasks = run_rows([run_id]), document["tasks"]
        is_all = (row.task_count, row.try_count) == (len(tasks), sum(len(it["attempts"]) for it in tasks))
        return cls(document, row.revision) if is_all else None

    def update_to(self, document: Json) -> Update | None:
        """None if another of the run's fields than its caveat has changed, or a task or a try has moved."""
        before, after = self.document["tasks"], document["tasks"]
        if self.document | NOT_COMPARED != document | NOT_COMPARED or len(after) < len(before):
            return None
        changed = [
            (old, new) for old, new in zip(before, after, strict=False) if old is not new and old != new
        ]
        if not all(old["name"] == new["name"] and _tries(old) <= _tries(new) for old, new in changed):
            return None
        added = after[len(before) :]
        gained = {new["name"]: more for old, new in changed if (more := _gained_parents(old, new, added))}
        tasks = [new | {"after": []} if new["name"] in gained else new for _, new in changed] + added
        part = validated({it: document[it] for it in CARRIED if it in document} | {"tasks": tasks})
        for task in (it for it in part["tasks"] if it["name"] in gained):
            del task["after"]
        return Update(part, _with_tasks_and_caveat, revision=self.revision, gained=gained)


def _gained_parents(old: Json, new: Json, added: list[Json]) -> list[str]:
    """The task after a map may be listed before the map's own tasks, and get them one by one."""
    had, has = old.get("after", []), new.get("after", [])
    more = list[str](dict.fromkeys(has[len(had) :]))
    return more if more and has[: len(had)] == had and {it["name"] for it in added} >= set(more) else []


def _with_tasks_and_caveat(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """A caveat may count tasks, and then changes with each new one."""
    return with_tasks_of(stored, incoming) | {"caveat": incoming.get("caveat", "")}


def _tries(task: Json) -> set[str | None]:
    return {it.get("id") for it in task["attempts"]}
