"""What a run document says of one task run, without its name and its parents."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.documents.states import STATE_AFTER
from monitor.documents.values import given
from monitor.sources.prefect.account import Account
from monitor.sources.prefect.replies import State, TaskRun
from monitor.sources.prefect.traits import ITSELF
from monitor.sources.prefect.tries import Json, attempts_in, message_of

LAG = timedelta(seconds=0.05)


@dataclass(frozen=True, slots=True)
class TaskReader:
    it: Account
    names: Mapping[str, str]  # by id

    def document(self, task: TaskRun, following: TaskRun | None) -> Json:
        found = self._stand_in(task, following) if task.child_id else self._task(task)
        if found["state"] == "error" and self._may_be_called_again(task):
            found["retry_limit"] = max(found["retry_limit"], len(found["attempts"]) + 1)
        return found

    def _may_be_called_again(self, task: TaskRun) -> bool:
        """By a later try of the flow, which has begun or is still to be had."""
        run = self.it.run
        is_of_an_earlier_try = self._flow_try_of(task) < run.run_count
        return not run.ended_at and (
            is_of_an_earlier_try or 0 < run.run_count <= (run.empirical_policy.retries or 0)
        )

    def _flow_try_of(self, task: TaskRun) -> int:
        """Some rows do not say."""
        tries = attempts_in(self.it.run.id, self.it.states, [])
        return task.flow_run_run_count or sum(it["started_at"] <= task.due_at for it in tries) or 1

    def rests_on(self, task: TaskRun) -> list[str]:
        """The ids of the other tasks that its document reads, but for the following one."""
        parents = task.parent_ids if task.id in self.it.limits.slots else []
        return [*parents, task.called_in] if task.called_in else parents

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
            ends = (self.it.tasks[it].ended_at for it in task.parent_ids if it in self.it.tasks)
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

    def _stand_in(self, task: TaskRun, following: TaskRun | None) -> Json:
        """It mirrors the other run, whether or not the flow waited for that. Each try has its own run."""
        instant = {"id": f"{task.id}/1", "started_at": task.due_at, "finished_at": task.due_at}
        started = {"state": "finished", "retry_limit": 1, "attempts": [instant | {"outcome": "finished"}]}
        if not (children := self.it.children.get(task.id)):
            return self._task(task) if task.ended_at else started
        last, references = children[-1][0], [{"scenario": name, "key": it.id} for it, name in children]
        caller = self.it.tasks.get(task.called_in or "")
        went_on = caller.ended_at if caller else following.due_at if following else self.it.run.ended_at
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
