"""A flow run as a run document."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from monitor.documents.states import STATE_AFTER
from monitor.documents.values import given, labels
from monitor.lib.wording import count, listing, plain
from monitor.sources.prefect.limits import Limits
from monitor.sources.prefect.naming import names_of
from monitor.sources.prefect.order import Call, guessed_parents, of_unknown_order
from monitor.sources.prefect.own_code import own_code
from monitor.sources.prefect.replies import FlowRun, State, TaskRun
from monitor.sources.prefect.traits import ITSELF
from monitor.sources.prefect.tries import Json, attempts_in, message_of

STATES = {"COMPLETED": "finished", "FAILED": "error", "CRASHED": "error", "CANCELLED": "cancelled"}
OWNER_TAGS = ("owner:", "owner=", "team:", "team=")
LAG = timedelta(seconds=0.05)


@dataclass(frozen=True, slots=True)
class Account:
    """All that has been read of a run."""

    run: FlowRun
    scenario: str
    link: str
    tasks: list[TaskRun]  # in the order of their calls
    tries: Mapping[str, list[Json]]  # by task's id
    children: Mapping[str, list[tuple[FlowRun, str]]]  # by the task that stands in; each with its scenario
    states: list[State]
    limits: Limits
    usually_mapped: Collection[str]
    holder_name: Callable[[str, str], str]  # of a task of another run
    note: str = ""


def run_document(it: Account) -> Json:
    run, tasks = it.run, _Tasks(it)
    documents = tasks.documents()
    itself, ending = own_code(run, it.states, documents), ""
    if itself and itself["state"] == "error" and any(one["state"] == "error" for one in documents):
        said = itself["attempts"][-1].get("message", "no message")[:500]
        ending = f"The flow itself ended with: {said.rstrip('.')}."
    documents += [itself | {"url": f"{it.link}/runs/flow-run/{run.id}"}] if itself else []
    sizes = {one.limit: one.size for one in it.limits.slots.values()}
    owners = [tag[len(start) :] for tag in run.tags for start in OWNER_TAGS if tag.startswith(start)]
    return {
        "scenario": it.scenario,
        "key": run.id,
        "state": STATES.get(run.state_type) or ("running" if run.start_time else "waiting"),
        "version": (run.deployment_version or run.flow_version or "")[:12] or None,
        "run_type": "scheduled" if run.auto_scheduled else "triggered",
        "planned_at": run.due_at,
        "started_at": run.start_time,
        "finished_at": run.ended_at and max(run.ended_at, run.start_time or run.ended_at),
        "initiator": ((run.created_by and run.created_by.display_value) or "")[:250],
        "url": f"{it.link}/runs/flow-run/{run.id}",
        "dependencies_known": True,
        "caveat": " ".join(filter(None, [ending, *tasks.caveats, it.note])),
        "connections": {
            name: {"load" if it.limits.is_by_weight(name) else "limit": size}
            for name, size in sizes.items()
            if size
        },
        **labels(owners, set(run.tags) - {"auto-scheduled"}),
        "tasks": documents,
    }


class _Tasks:
    def __init__(self, account: Account) -> None:
        self.it, self.by_id, self.caveats = account, {it.id: it for it in account.tasks}, list[str]()
        # A task that another calls is part of that one's work.
        self.shown = [it for it in account.tasks if it.child_id or it.called_in not in self.by_id]
        children = {task: its[-1][1] for task, its in account.children.items()}
        self.names = names_of(self.shown, children, account.usually_mapped)
        for task in account.tasks:
            if task.id not in self.names and task.called_in in self.names:
                self.names[task.id] = self.names[task.called_in]

    def documents(self) -> list[Json]:
        found: dict[str, Json] = {}
        calls, position = list[Call](), dict[str, int]()
        is_one_try = self.it.run.run_count <= 1  # or else a name may mean another call, and make a cycle
        for at, task in enumerate(self.shown):
            name, following = self.names[task.id], self.shown[at + 1 : at + 2]
            position.setdefault(name, at)
            document = self._stand_in(task, following) if task.child_id else self._task(task)
            parents = {self.names[it] for it in task.parent_ids if it in self.names} - {name}
            document["after"] = sorted(
                it for it in parents if is_one_try or position.get(it, at) < position[name]
            )
            if before := found.get(name):  # the flow has been tried again
                document["attempts"] = before["attempts"] + document["attempts"]
                document["retry_limit"] += len(before["attempts"])
            elif not task.called_in:
                calls.append(Call(name, task.due_at, (document["attempts"] or [{}])[-1].get("finished_at")))
            found[name] = given({"name": name, "url": f"{self.it.link}/runs/task-run/{task.id}"} | document)
        self._add_pauses(calls, found)
        self._guess_order(calls, found)
        self._tell_of_passed_limits()
        return list(found.values())

    def _guess_order(self, calls: list[Call], tasks: dict[str, Json]) -> None:
        stated = {name: it["after"] for name, it in tasks.items()}
        guessed = guessed_parents(calls, stated)
        for name, more in guessed.items():
            tasks[name] |= {"own_after": stated[name], "after": stated[name] + more}
        if guessed:
            self.caveats.append(
                f"Prefect records only which task took another's result. For {count(len(guessed), 'task')}"
                f" ({plain(listing(list(guessed)))}), a parent is guessed from the order of the flow's calls."
            )
        if unknown := of_unknown_order(calls, stated):
            self.caveats.append(
                f"Calls of one function are taken to be independent, but {plain(listing(unknown))} began only"
                " after the earlier ones. If the flow waited for those, speeding them up gains more."
            )

    def _tell_of_passed_limits(self) -> None:
        limits = self.it.limits
        passed = (it for it in self.shown if it.id in limits.slots and not limits.held_throughout(it))
        if names := sorted({limits.slots[it.id].limit for it in passed}):
            self.caveats.append(
                f"A limit ({plain(listing(names))}) was used as a rate limit, or for only a part of a task."
                " A wait for that may count as work, and what raising it would gain is not known."
            )

    def _add_pauses(self, calls: list[Call], tasks: dict[str, Json]) -> None:
        """Each held the task that was called next."""
        for paused, resumed in pairwise(self.it.states):
            if paused.type == "PAUSED" and (
                call := next((it for it in calls if it.at >= paused.timestamp), None)
            ):
                hold = {"started_at": paused.timestamp, "finished_at": max(call.at, resumed.timestamp)}
                tasks[call.name].setdefault("holds", []).append(hold)

    def _task(self, task: TaskRun) -> Json:
        attempts, slot = [dict(it) for it in self.it.tries[task.id]], self.it.limits.slots.get(task.id)
        if attempts and slot:
            self._add_wait(task, attempts[0], slot.taken_at)
        self._close(attempts)
        slot = self.it.limits.held_throughout(task)
        state = STATE_AFTER[attempts[-1].get("outcome")] if attempts else "waiting"
        is_over, policy = task.ended_at or self.it.run.ended_at, task.empirical_policy
        return {
            "state": state,
            "source_state": task.state.name
            if task.state and task.state.name in ("Cached", "NotReady")
            else None,
            "connection": slot and slot.limit,
            "weight": slot and slot.cost,
            "retry_limit": len(attempts)
            if is_over and attempts
            else max((policy.retries or 0) + 1, len(attempts)),
            "backoff_seconds": round(policy.retry_delay) if policy.retry_delay else None,
            "attempts": attempts,
        }

    def _add_wait(self, task: TaskRun, attempt: Json, taken_at: datetime) -> None:
        """A wait inside `with concurrency(…)` counts as running there, and not here."""
        if is_inside := taken_at > attempt["started_at"] + LAG:
            since = attempt["started_at"]
        else:
            ends = (self.by_id[it].ended_at for it in task.parent_ids if it in self.by_id)
            since = max([task.due_at, *filter(None, ends)])
        if taken_at <= attempt.get("finished_at", taken_at) and (
            wait := self.it.limits.wait_of(task.id, since, self._holder)
        ):
            attempt |= {
                "waits": [wait],
                "started_at": taken_at if is_inside else max(attempt["started_at"], taken_at),
            }

    def _holder(self, run: str, task: str) -> str:
        return self.names.get(task, ITSELF) if run == self.it.run.id else self.it.holder_name(run, task)

    def _close(self, attempts: list[Json]) -> None:
        """A task is left running, or is said to have crashed, when its flow is stopped."""
        run = self.it.run
        if not (attempts and run.ended_at and run.state) or attempts[-1].get("outcome", "lost") != "lost":
            return
        last = attempts[-1]
        if run.state.type == "CANCELLED" or run.state.name == "TimedOut":
            last["outcome"] = "cancelled"
            last.pop("message", None)
        elif run.state.type != "COMPLETED":
            last |= given({"outcome": "lost", "message": message_of(run.state)}) | last
        if "outcome" in last:
            last.setdefault("finished_at", max(run.ended_at, last["started_at"]))

    def _stand_in(self, task: TaskRun, following: list[TaskRun]) -> Json:
        """It mirrors the other run, whether or not the flow waited for that. Each try has its own run."""
        instant = {"id": f"{task.id}/1", "started_at": task.due_at, "finished_at": task.due_at}
        started = {"state": "finished", "retry_limit": 1, "attempts": [instant | {"outcome": "finished"}]}
        if not (children := self.it.children.get(task.id)):
            return self._task(task) if task.ended_at else started
        last, references = children[-1][0], [{"scenario": name, "key": it.id} for it, name in children]
        caller = self.by_id.get(task.called_in or "")
        went_on = caller.ended_at if caller else following[0].due_at if following else self.it.run.ended_at
        if (
            last.deployment_id
            and not children[1:]
            and went_on
            and (not last.ended_at or last.ended_at > went_on + LAG)
        ):
            return started | {"triggers": references}
        attempts: list[Json] = []
        for child, _ in children:
            states = [State(type="RUNNING", timestamp=child.created if attempts else task.due_at)]
            attempts += attempts_in(
                child.id, [*states, child.state] if child.ended_at and child.state else states, []
            )
        self._close(attempts)
        links = {"triggers": references, "waits_for": references[-1:], "sensor": True}
        state = STATE_AFTER[attempts[-1].get("outcome")]
        return {"state": state, "retry_limit": len(attempts), "attempts": attempts, **links}
