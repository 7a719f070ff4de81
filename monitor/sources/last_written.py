"""For a follower that works a run out as a whole: finds the few tasks that have to be written."""

from dataclasses import dataclass
from typing import Any

from monitor.documents.merge import with_tasks_of
from monitor.documents.validation import validated
from monitor.store.narrow.step import Update
from monitor.store.read import run_rows

Json = dict[str, Any]
NAMING = "namespace", "scenario", "key", "state"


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
        """None if the run's own fields have changed, or a task or an attempt has moved or gone."""
        before, after = self.document["tasks"], document["tasks"]
        if self.document | {"tasks": []} != document | {"tasks": []} or len(after) < len(before):
            return None
        changed = [
            (old, new) for old, new in zip(before, after, strict=False) if old is not new and old != new
        ]
        if not all(old["name"] == new["name"] and _tries(old) <= _tries(new) for old, new in changed):
            return None
        tasks = [*(new for _, new in changed), *after[len(before) :]]
        part = validated({it: document[it] for it in NAMING} | {"tasks": tasks})
        return Update(part, with_tasks_of, revision=self.revision)


def _tries(task: Json) -> set[str | None]:
    return {it.get("id") for it in task["attempts"]}
