"""When a run first delivered a milestone's targets. Nothing here imports Django."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from monitor.analysis.blockers import tolerated, undelivered
from monitor.analysis.precedence import CLOCK_SKEW
from monitor.analysis.snapshot import Snapshot
from monitor.documents.mapped import instance_of
from monitor.documents.states import COMPLETED, SUCCESSES

WHOLE_RUN = ""  # as a target


class Successes:
    """Times are seconds since the run's start. A success stands, whatever a later attempt does."""

    def __init__(self, run: Snapshot) -> None:
        self._run, self._undelivered = run, undelivered(run)

    def tasks_of(self, targets: Collection[str]) -> list[str]:
        """Those that the run has. A mapped task stands for all of its indexes."""
        return [it for name in targets for it in ([name] if name in self._run.tasks else self._indexes[name])]

    def of(self, targets: Collection[str]) -> float | None:
        """None unless all have succeeded. No targets mean the whole run."""
        if not targets:
            return self._of_the_whole_run()
        if not all(self.tasks_of([name]) for name in targets):
            return None
        return self._of_all(self.tasks_of(targets))

    @cached_property
    def spared(self) -> set[str]:
        """The tasks that the whole run does without. A source that calls it a success has the last word."""
        if self._run.details["state"] == "finished" and not self._was_cut_short:
            return {name for name in self._run.tasks if name not in self._first}
        return tolerated(self._run)

    @property
    def is_a_rerun(self) -> bool:
        return any(
            task.state not in COMPLETED and name in self._first for name, task in self._run.tasks.items()
        )

    @property
    def _was_cut_short(self) -> bool:
        """Tasks were left waiting, and no failure explains it."""
        return not self._undelivered and len(self._first) < len(self._run.tasks)

    def _of_the_whole_run(self) -> float | None:
        run = self._run
        needed = [name for name in run.tasks if name not in self.spared]
        has_failed = (
            run.details["state"] in ("error", "cancelled") and not self.is_a_rerun and not self.spared
        )
        if has_failed or not needed or (reached := self._of_all(needed)) is None:
            return None
        if any(self._failed_again_before(name, reached) for name in needed):
            return None
        ends = (it.end or 0 for name in self.spared for it in run.tasks[name].attempts[-1:])
        return max(reached, max(ends, default=0))

    def _failed_again_before(self, name: str, moment: float) -> bool:
        """Its success does not count if it came before a parent's, or it failed before the rest ended."""
        task, own = self._run.tasks[name], self._first[name] or 0
        parents = () if task.details.get("runs_after_failure") else task.parents  # as with `one_success`
        return task.state == "error" and (
            any(it.failed and it.end is not None and it.end < moment for it in task.attempts[-1:])
            or any((self._first.get(it) or 0) > own + CLOCK_SKEW for it in parents)
        )

    def _of_all(self, names: list[str]) -> float | None:
        if not all(name in self._first for name in names):
            return None
        times = [self._first[name] for name in names]
        return max((it for it in times if it is not None), default=self._run.duration)

    @cached_property
    def _first(self) -> dict[str, float | None]:
        """Of the tasks that have succeeded. One without times of its own did so with its parents."""
        found: dict[str, float | None] = {}
        for name, task in self._run.tasks.items():
            # A task that is said to have failed did not succeed at its last attempt.
            tries = task.attempts[:-1] if name in self._undelivered else task.attempts
            ends = [it.end for it in tries if it.outcome in SUCCESSES]
            if "resolved_at" in task.details and (task.state == "resolved" or ends):
                ends.append(self._run.offset(task.details["resolved_at"]))
            if ends or (task.state in COMPLETED and name not in self._undelivered):
                own = min((it for it in ends if it is not None), default=None)
                before = (
                    [at for it in task.parents if (at := found.get(it)) is not None] if own is None else []
                )
                is_timeless = own is None and not ends and task.state != "resolved"
                found[name] = (
                    max(before, default=None) if is_timeless else self._run.duration if own is None else own
                )
        return found

    @cached_property
    def _indexes(self) -> defaultdict[str, list[str]]:
        found = defaultdict(list)
        for name in self._run.tasks:
            found[instance_of(name)[0]].append(name)
        return found
