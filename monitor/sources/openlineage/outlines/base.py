"""What every kind of outline does."""

from collections.abc import Collection, Iterable
from typing import Any

from monitor.documents.merge import with_tasks_of
from monitor.documents.validation import validated
from monitor.sources.airflow.references import within_limits
from monitor.sources.openlineage.facts import Group, Heard
from monitor.store.narrow.step import Update


class Outline:
    """It holds for one revision of its run. After `ReachesFurther` it is half updated, and is dropped."""

    revision = 0

    def __init__(self, group: Group, size: int) -> None:
        self.group, self.size = group, size

    def earlier_run_ids(self, news: list[Heard]) -> Iterable[str]:
        """Those whose facts it needs too."""
        return ()

    def update(self, heard: list[Heard]) -> Update | None:
        """`heard` has all the facts of some tasks. None if they add nothing to the stored run."""
        raise NotImplementedError

    def _update(
        self, tasks: list[dict[str, Any]], has_a_state: bool = True, inferred: Collection[str] = ()
    ) -> Update:
        raw = self.group._asdict() | {"tasks": tasks} | ({"state": "running"} if has_a_state else {})
        return Update(validated(within_limits(raw)), with_tasks_of, None, self.revision, inferred)
