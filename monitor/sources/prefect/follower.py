"""Mirrors one Prefect. Its rows cannot be listed by their last change, so its events say which to read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from monitor.lib.refusals import Refusal
from monitor.lib.wording import duration
from monitor.models import NamedTask, Source
from monitor.sources.base import Pause, Stored
from monitor.sources.mirroring import RunId
from monitor.sources.prefect.account import Account, Children
from monitor.sources.prefect.catalogue import Catalogue
from monitor.sources.prefect.client import PAGE, Client, any_of
from monitor.sources.prefect.document import run_document
from monitor.sources.prefect.known import Known
from monitor.sources.prefect.limits import ACQUIRED, RELEASED, Limits
from monitor.sources.prefect.naming import function_of
from monitor.sources.prefect.replies import FlowRun, State, TaskRun
from monitor.sources.prefect.settings import PrefectForm
from monitor.sources.prefect.tasks import Tasks
from monitor.sources.prefect.traits import ITSELF, SYSTEM
from monitor.sources.prefect.tries import Json, tries_of
from monitor.sources.settings import matches
from monitor.sources.slots import holder_name
from monitor.sources.whole_runs import NO_NAME, Listed, Timetable, WholeRuns

OVERLAP = timedelta(seconds=5)  # a row is written a moment after its event
# After a longer outage, the lists of runs are quicker than the events.
LONGEST_CATCH_UP = timedelta(minutes=5)
END_OF_TIME = datetime(2199, 1, 1, tzinfo=UTC)
NOTABLE_DELAY = timedelta(seconds=10)
ACTIVE_STATES = ["SCHEDULED", "PENDING", "RUNNING", "PAUSED", "CANCELLING"]
NEWS = {
    "prefix": ["prefect.flow-run.", "prefect.task-run.", ACQUIRED, RELEASED],
    "exclude_name": ["prefect.flow-run.heartbeat"],
}


class PrefectFollower(WholeRuns[Client]):
    form, system, client_type = PrefectForm, SYSTEM, Client

    def __init__(self, source: Source, pause: Pause, stored: Stored) -> None:
        super().__init__(source, pause, stored)
        self._catalogue = Catalogue(self.client)
        self._known: dict[RunId, Known] = {}
        self._news: dict[str, set[str]] = {}  # by run, the only tasks that have to be read again
        self._swept_keys: set[str] = set()  # a sweep reads these whole
        self._holder_name = lru_cache(1000)(self._name_of_holder)

    def _read_timetables(self) -> dict[str, Timetable]:
        return self._catalogue.refresh()

    def _changed(self, since: datetime) -> Iterable[Listed]:
        if self.client.clock - since > LONGEST_CATCH_UP:
            self._known.clear()
            return [
                it._replace(ended_at=None) if it[:2] in self._documents else it
                for it in self._active_or_ended(since - OVERLAP)
            ]
        news = defaultdict[str, set[str]](set)
        # Its own clock is the end of the range unless we give one, and a worker's may be ahead of that.
        occurred = {"since": since - OVERLAP, "until": self.client.clock + LONGEST_CATCH_UP}
        for event in self.client.events(occurred=occurred, event=NEWS, order="ASC"):
            if run := event.id_of("flow-run"):
                news[run].update(filter(None, [event.id_of("task-run")]))
        rows = list(self._by_ids("flow_runs", list(news)))
        # A task that stands in for another run has no events of its own.
        stand_ins = {task for row in rows if (task := row.get("parent_task_run_id"))}
        parents = list(self._by_ids("task_runs", list(stand_ins)))
        asked = set(news)
        if deleted := asked - {it.get("id") for it in rows}:
            for (_, key), known in self._known.items():
                if theirs := known.stand_ins_for(deleted):
                    news[key] |= theirs
        for task in (it for it in parents if it.get("flow_run_id")):
            news[task["flow_run_id"]].add(task["id"])
        rows += self._by_ids("flow_runs", list(news.keys() - asked))
        self._news = {run: tasks for run, tasks in news.items() if run not in self._swept_keys}
        self._swept_keys = set()
        return [it._replace(ended_at=None) for it in self._listed(rows)]

    def _active_or_ended(self, since: datetime) -> Iterable[Listed]:
        active = {
            "state": {"type": any_of(ACTIVE_STATES)},
            "expected_start_time": {"before_": self.client.clock},
        }
        rows = [
            it
            for wanted in (active, {"end_time": {"after_": since}})
            for it in self.client.rows("flow_runs", flow_runs=wanted, sort="ID_DESC")
        ]
        self._swept_keys, self._news = {key for _, key in self._known}, {}
        return list(self._listed(rows))

    def _earlier(self, until: datetime | None) -> Iterator[Listed]:
        """Paged by time, since an offset would skip runs while old ones are being deleted."""
        until = until or END_OF_TIME  # a run may have been started before it was due
        while True:
            wanted = {"expected_start_time": {"before_": until, "after_": self.source.since}}
            rows = self.client.rows("flow_runs", flow_runs=wanted, sort="EXPECTED_START_TIME_DESC")
            first = until
            for number, row in enumerate(rows, 1):
                yield from self._listed([row])
                until = min(
                    until, datetime.fromisoformat(row.get("expected_start_time") or until.isoformat())
                )
                if number % PAGE == 0 and until < first:
                    break
            else:
                return

    def _forget(self, run_id: RunId) -> None:
        super()._forget(run_id)
        self._known.pop(run_id, None)

    def _by_ids(self, what: str, ids: list[str], field: str = "id") -> Iterator[dict[str, Any]]:
        for first in range(0, len(ids), PAGE - 1):
            yield from self.client.rows(what, **{what: {field: any_of(ids[first : first + PAGE - 1])}})

    def _listed(self, rows: Iterable[dict[str, Any]]) -> Iterator[Listed]:
        flows, tags = (self.source.options.get(it, []) for it in ("flows", "tags"))
        for row in rows:
            try:
                run = self.client.parsed(FlowRun, row)
            except Refusal:  # reading it says why
                yield Listed(NO_NAME, str(row.get("id")))
                continue
            is_to_come = not run.start_time and run.due_at > self.client.clock + OVERLAP
            name = self._name_of(run)
            if (
                not is_to_come
                and matches(flows, name, self._catalogue.flow_of(run.flow_id))
                and matches(tags, *run.tags)
            ):
                yield Listed(name, run.id, run.due_at, run.ended_at)

    def _name_of(self, run: FlowRun) -> str:
        return self._scenario_of(run.id, self._catalogue.name_of(run))

    def _read(self, run_id: RunId) -> Json | None:
        if (run := self._flow_run(run_id[1])) is None:
            return None
        news, known = self._news.pop(run.id, None), self._known.get(run_id)
        rows: Iterable[dict[str, Any]]
        if known and news is not None and known.ended_at == run.ended_at:
            rows = self._latest_rows(run.id, known, news)
        else:
            rows = self.client.rows("task_runs", task_runs={"flow_run_id": any_of([run.id])}, sort="ID_DESC")
        known = self._known[run_id] = known or Known(Limits(self.client))
        tasks, known.worked_out = known.worked_out, None  # news is lost if a request fails half-way
        changed = self._take_tasks(known, [self.client.parsed(TaskRun, it) for it in rows])
        if known.tasks:
            changed |= known.limits.refresh(run)
        if run.state and run.state.timestamp not in (it.timestamp for it in known.states):
            states = self.client.listed(State, "/flow_run_states/", flow_run_id=run.id)
            known.states = sorted(states, key=lambda it: it.timestamp)
        if known.note is None and run.start_time:
            known.note = self._why_it_began_late(run, run.start_time, known.states)
        known.ended_at, scenario = run.ended_at, self._name_of(run)
        account = Account(
            *(run, scenario, self.source.link, known.tasks, known.tries, known.children),
            states=known.states,
            limits=known.limits,
            usually_mapped=self._usually_mapped(scenario, known.functions),
            holder_name=self._holder_name,
            note=known.note or "",
        )
        known.worked_out = tasks if tasks and tasks.follow(account, changed) else Tasks(account)
        return run_document(account, known.worked_out)

    def _latest_rows(self, key: str, known: Known, news: set[str]) -> Iterator[dict[str, Any]]:
        """Prefect lists its events seconds late, so the latest calls and the running tasks are read too."""
        wanted = {"flow_run_id": any_of([key]), "expected_start_time": {"after_": known.last_call_at}}
        latest = {it.get("id"): it for it in self.client.rows("task_runs", task_runs=wanted, sort="ID_DESC")}
        others = self._by_ids("task_runs", sorted((news | known.running) - latest.keys()))
        # A subflow's events also name the task that stands in for it, which is another run's.
        return (it for it in (*latest.values(), *others) if it.get("flow_run_id") == key)

    def _take_tasks(self, known: Known, tasks: list[TaskRun]) -> set[str]:
        """Returns the ids of those that have changed."""
        changed, children = set[str](), self._children([it.id for it in tasks if it.child_id])
        for task in tasks:
            if task != known.tasks.get(task.id) or _lacks_an_error(known.tries[task.id]):
                tries = [] if task.child_id and not task.ended_at else tries_of(task, self.client)
                known.add(task, tries)
                changed.add(task.id)
            if (its := children.get(task.id, [])) != known.children.get(task.id, []):
                known.children[task.id] = its
                known.functions.update(scenario for _, scenario in its)
                changed.add(task.id)
        return changed

    def _children(self, stand_ins: list[str]) -> dict[str, Children]:
        runs = (
            self.client.parsed(FlowRun, it)
            for it in self._by_ids("flow_runs", stand_ins, "parent_task_run_id")
        )
        found = defaultdict(list)
        for run in sorted(runs, key=lambda it: it.created):
            found[run.parent_task_run_id or ""].append((run, self._name_of(run)))
        return found

    def _flow_run(self, key: str) -> FlowRun | None:
        return next((self.client.parsed(FlowRun, it) for it in self._by_ids("flow_runs", [key])), None)

    def _usually_mapped(self, scenario: str, functions: set[str]) -> set[str]:
        """So that a map over one item has the name that it has over many."""
        firsts = NamedTask.objects.filter(
            scenario__namespace=self.source.namespace,
            scenario__name=scenario,
            name__in=[f"{it}[0]" for it in functions],
        )
        return {it.removesuffix("[0]") for it in firsts.values_list("name", flat=True)}

    def _name_of_holder(self, run_id: str, task_id: str) -> str:
        run = self._flow_run(run_id) if run_id else None
        task = next(
            (self.client.parsed(TaskRun, it) for it in self._by_ids("task_runs", [task_id] * bool(task_id))),
            None,
        )
        name = function_of(task) if task else ITSELF
        return holder_name(name, self._name_of(run), run.id) if run else "code outside any flow"

    def _why_it_began_late(self, run: FlowRun, start: datetime, states: list[State]) -> str:
        since = min((it.timestamp for it in states if it.name == "AwaitingConcurrencySlot"), default=None)
        if since is None or start - since < NOTABLE_DELAY:
            return ""
        beside = {
            "deployment_id": any_of([run.deployment_id]),
            "start_time": {"before_": start},
            "end_time": {"after_": since},
        }
        ahead = [it["name"] for it in self.client.rows("flow_runs", flow_runs=beside) if it["id"] != run.id]
        waited = duration((start - since).total_seconds())
        behind = f", behind {', '.join(ahead[:3])}" * bool(ahead)
        return f"It waited {waited} for its deployment's concurrency limit{behind}."


def _lacks_an_error(tries: list[Json]) -> bool:
    """Logs are sent in batches, seconds after the state."""
    return any(it.get("outcome") == "error" and "message" not in it for it in tries)
