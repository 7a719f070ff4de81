"""The one definition of whether a result that was worked out for a run is still fresh."""

import time
from collections.abc import Callable, Hashable
from datetime import datetime
from math import inf
from typing import Any, NamedTuple, TypeVar

from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib import cache
from monitor.models import Run
from monitor.store.link_map import changed_at

Value = TypeVar("Value")

CACHED_SECONDS = 60


class Version(NamedTuple):
    revision: int  # of the run itself
    scenario_changed_at: datetime  # of its own history, and of all that feeds it

    def has_run(self, run: Run) -> bool:
        """It is of this state of the run, or of a later one. Its history may have changed since."""
        return self.revision >= run.revision

    def is_fresh(self, run: Run) -> bool:
        return self.has_run(run) and self.scenario_changed_at == changed_at(run.scenario)


class Result(NamedTuple):
    value: Any
    version: Version
    made_at: float

    def is_fresh(self, run: Run, while_active: float) -> bool:
        """The clock alone changes a run that is running, so its results last only `while_active` seconds."""
        is_recent = run.state not in ACTIVE_RUN_STATES or time.monotonic() - self.made_at < while_active
        return is_recent and self.version.is_fresh(run)


def version_of(run: Run) -> Version:
    return Version(run.revision, changed_at(run.scenario))


def cached_result(
    run: Run, key: Hashable, compute: Callable[[], Value], size_per_task: int, while_active: float = inf
) -> Value:
    """Worked out once for all who look at the run, for as long as it is fresh."""
    return cache.cached(  # type: ignore[no-any-return]
        (run.id, key),
        lambda: Result(compute(), version_of(run), time.monotonic()),
        CACHED_SECONDS,
        size=lambda _: size_per_task * run.task_count,
        usable=lambda it: it.is_fresh(run, while_active),
    ).value


def last_result(run: Run, key: Hashable) -> Result | None:
    """Fresh or not."""
    return cache.get((run.id, key))  # type: ignore[no-any-return]
