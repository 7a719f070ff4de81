"""When the runs that count for a delivery first brought its targets."""

from datetime import datetime, timedelta

from analytics.deliveries.successes import WHOLE_RUN, Successes
from analytics.deliveries.usual_tasks import lacks_usual_tasks
from analytics.models import CountedRun
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.models import Run
from monitor.sources.traits import traits_of
from monitor.store.read import StoredRun, load_run


class Evidence:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self._loaded: tuple[StoredRun, Successes] | None = None  # a run's milestones are judged in a row

    def reached(self, tasks: list[str], runs: list[CountedRun]) -> tuple[datetime | None, CountedRun | None]:
        """Each target may have succeeded in another run. Also gives the run that brought the last."""
        targets, firsts = tasks or [WHOLE_RUN], dict[str, tuple[datetime, CountedRun]]()
        for counted in runs:
            for target, at in self._successes(counted, targets).items():
                if target not in firsts or at < firsts[target][0]:
                    firsts[target] = at, counted
        if len(firsts) < len(set(targets)):
            return None, None
        return max(firsts.values(), key=lambda it: it[0])

    def _successes(self, counted: CountedRun, targets: list[str]) -> dict[str, datetime]:
        """They are kept with the run, which is then not loaded again, and may be pruned."""
        if counted.run_id and (unknown := [it for it in targets if it not in counted.successes]):
            try:
                counted.successes |= self._look_up(counted, counted.run_id, unknown)
            except Run.DoesNotExist:  # its removal is next in the queue
                return {}
            counted.save(update_fields=["successes", "completed_at"])
        return {it: datetime.fromisoformat(at) for it in targets if (at := counted.successes.get(it))}

    def _look_up(self, counted: CountedRun, run_id: int, targets: list[str]) -> dict[str, str | None]:
        if self._loaded is None or self._loaded[0].row.id != run_id:
            stored = load_run(run_id)
            self._loaded = stored, Successes(stored.snapshot())
        (stored, successes), found = self._loaded, {}
        row, origin = stored.row, stored.row.started_at or stored.row.listed_at
        for target in targets:
            seconds = successes.of([target] if target else [])
            if not target and seconds is not None and not successes.is_a_rerun:
                if row.state in ACTIVE_RUN_STATES:
                    seconds = None if traits_of(row).lists_indexes_late or lacks_usual_tasks(row) else seconds
                elif counted.is_going(self.now):
                    continue  # it is asked again once the run has gone stale
                elif row.end_inferred and counted.is_small:
                    seconds = None
            reached_at = None if seconds is None else origin + timedelta(seconds=seconds)
            found[target] = reached_at.isoformat() if reached_at else None
            if not target and row.state == "finished" and not row.end_inferred:
                counted.completed_at = reached_at
        return found
