"""A flow run as a run document."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.documents.states import STATE_AFTER
from monitor.documents.values import given, labels
from monitor.lib.wording import count, listing, plain
from monitor.sources.prefect.limits import Limits
from monitor.sources.prefect.naming import names_of
from monitor.sources.prefect.order import Call, guessed_parents
from monitor.sources.prefect.replies import FlowRun, TaskRun
from monitor.sources.prefect.tries import Json, message_of, outcome_of

STATES = {"COMPLETED": "finished", "FAILED": "error", "CRASHED": "error", "CANCELLED": "cancelled"}
ITSELF = "(flow)"  # the task that holds what is no task's: a failure of the flow's code, or all of its work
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
    children: Mapping[str, tuple[FlowRun, str]]  # by id, each with its scenario
    limits: Limits
    usually_mapped: Collection[str]
    holder_name: Callable[[str, str], str]  # of a task of another run
    note: str = ""


def run_document(it: Account) -> Json:
    run, tasks = it.run, _Tasks(it)
    documents = tasks.documents()
    has_failed = run.state_type in ("FAILED", "CRASHED")
    if run.ended_at and (not documents or (has_failed and all(one["state"] != "error" for one in documents))):
        documents.append(_itself(run, it.link, documents))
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
        "caveat": " ".join(filter(None, [tasks.caveat, it.note])),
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
        self.it, self.by_id, self.caveat = account, {it.id: it for it in account.tasks}, ""
        children = {child: scenario for child, (_, scenario) in account.children.items()}
        self.names = names_of(account.tasks, children, account.usually_mapped)

    def documents(self) -> list[Json]:
        found: dict[str, Json] = {}
        calls, position = list[Call](), dict[str, int]()
        is_one_try = self.it.run.run_count <= 1  # or else a name may mean another call, and make a cycle
        for at, task in enumerate(self.it.tasks):
            name, following = self.names[task.id], self.it.tasks[at + 1 : at + 2]
            position.setdefault(name, at)
            document = self._stand_in(task, following) if task.child_id else self._task(task)
            parents = {self.names[it] for it in task.parent_ids if it in self.names}
            document["after"] = sorted(
                it for it in parents if is_one_try or position.get(it, at) < position[name]
            )
            if before := found.get(name):  # the flow has been tried again
                document["attempts"] = before["attempts"] + document["attempts"]
                document["retry_limit"] += len(before["attempts"])
            elif not task.called_in:
                calls.append(Call(name, task.due_at, (document["attempts"] or [{}])[-1].get("finished_at")))
            found[name] = given({"name": name, "url": f"{self.it.link}/runs/task-run/{task.id}"} | document)
        guessed = guessed_parents(calls, {name: it["after"] for name, it in found.items()})
        for name, more in guessed.items():
            found[name] |= {"own_after": found[name]["after"], "after": found[name]["after"] + more}
        if guessed:
            self.caveat = (
                f"Prefect records only which task took another's result. For {count(len(guessed), 'task')}"
                f" ({plain(listing(list(guessed)))}), a parent is guessed from the order of the flow's calls."
            )
        return list(found.values())

    def _task(self, task: TaskRun) -> Json:
        attempts, slot = [dict(it) for it in self.it.tries[task.id]], self.it.limits.slots.get(task.id)
        if attempts and slot:
            self._add_wait(task, attempts[0], slot.taken_at)
        self._close(attempts)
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
        """A task is left running when its flow's process dies."""
        run = self.it.run
        if (
            attempts
            and "outcome" not in attempts[-1]
            and run.ended_at
            and run.state
            and run.state.type != "COMPLETED"
        ):
            outcome = "cancelled" if run.state.type == "CANCELLED" else "lost"
            end = max(run.ended_at, attempts[-1]["started_at"])
            attempts[-1] |= given({"finished_at": end, "outcome": outcome, "message": message_of(run.state)})

    def _stand_in(self, task: TaskRun, following: list[TaskRun]) -> Json:
        """It mirrors the other run, whether or not the flow waited for that."""
        attempt: Json = {"id": f"{task.id}/1", "started_at": task.due_at}
        instant = attempt | {"finished_at": task.due_at, "outcome": "finished"}
        if (found := self.it.children.get(task.child_id or "")) is None:
            return (
                self._task(task)
                if task.ended_at
                else {"state": "finished", "retry_limit": 1, "attempts": [instant]}
            )
        child, reference = found[0], [{"scenario": found[1], "key": found[0].id}]
        caller = self.by_id.get(task.called_in or "")
        went_on = caller.ended_at if caller else following[0].due_at if following else self.it.run.ended_at
        if child.deployment_id and went_on and (not child.ended_at or child.ended_at > went_on + LAG):
            return {"state": "finished", "retry_limit": 1, "triggers": reference, "attempts": [instant]}
        if child.ended_at and child.state:
            outcome = outcome_of(child.state)
            attempt |= {"finished_at": max(child.ended_at, task.due_at), "outcome": outcome}
            attempt["message"] = None if outcome == "finished" else message_of(child.state)
        self._close(attempts := [given(attempt)])
        links = {"triggers": reference, "waits_for": reference, "sensor": True}
        return {
            "state": STATE_AFTER[attempts[0].get("outcome")],
            "retry_limit": 1,
            "attempts": attempts,
            **links,
        }


def _itself(run: FlowRun, link: str, tasks: list[Json]) -> Json:
    assert run.state
    assert run.ended_at
    ends = {
        it["name"]: one["finished_at"] for it in tasks for one in it["attempts"][-1:] if "finished_at" in one
    }
    start, outcome = max([run.start_time or run.ended_at, *ends.values()]), outcome_of(run.state)
    attempt = {
        "id": f"{run.id}/1",
        "started_at": start,
        "finished_at": max(run.ended_at, start),
        "outcome": outcome,
    }
    attempt["message"] = None if outcome == "finished" else message_of(run.state)
    parents = {parent for it in tasks if it["name"] in ends for parent in it["after"]}
    return {
        "name": ITSELF,
        "state": STATE_AFTER[outcome],
        "after": sorted(ends.keys() - parents),
        "retry_limit": 1,
        "url": f"{link}/runs/flow-run/{run.id}",
        "attempts": [given(attempt)],
    }
