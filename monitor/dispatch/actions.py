"""What an operator can do to tasks, runs and scenarios. Each action is done whole or refused, and logged."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Literal, get_args

from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from monitor.analysis.blockers import blocked_tasks
from monitor.analysis.relatives import with_descendants
from monitor.dispatch import capacities
from monitor.dispatch.plans import Plan
from monitor.dispatch.starting import applied_scenario
from monitor.documents.schema import TaskDocument
from monitor.documents.states import ACTIVE_RUN_STATES, COMPLETED, FAILURES, TASK_STATES
from monitor.lib.refusals import Refusal, quote
from monitor.lib.wording import count, listing, plain
from monitor.models import Action, AppliedScenario, Capacity, Execution, MissedTick, Run, Scenario
from monitor.store import audit_log
from monitor.store.announcing import announce, wake_dispatcher
from monitor.store.names import lock_scenarios
from monitor.store.read import StoredRun
from monitor.store.write import revise

TaskAction = Literal["retry", "rerun", "resolve", "hold", "release", "cancel", "priority", "weight"]
TASK_ACTIONS: tuple[TaskAction, ...] = get_args(TaskAction)


@dataclass(frozen=True, slots=True)
class Rule:
    title: str
    done: str  # for the log
    states: Collection[str]  # of the tasks that it applies to
    effect: str = ""


UNSTARTED = ("waiting", "held", "error")
RULES: dict[TaskAction, Rule] = {
    "retry": Rule("Retry", "retried {}", ("error", "cancelled"), "Cancelled tasks below stay cancelled."),
    "rerun": Rule(
        "Run again with downstream",
        "ran {} again with everything downstream",
        (*COMPLETED, "error", "cancelled"),
        "Every task below runs again too, those that have finished included.",
    ),
    "resolve": Rule(
        "Resolve by hand",
        "resolved {} by hand",
        (*UNSTARTED, "cancelled"),
        "It counts as done, and the tasks below can start.",
    ),
    "hold": Rule("Hold", "held {}", ("waiting", "error")),
    "release": Rule("Release", "released {}", ("held",)),
    "cancel": Rule("Cancel", "cancelled {}", (*UNSTARTED, "running"), "The tasks below cannot run."),
    "priority": Rule("Change priority", "set the priority of {} to {:g}", set(TASK_STATES) - COMPLETED),
    "weight": Rule("Change weight", "set the weight of {} to {:g}", (*UNSTARTED, "cancelled")),
}


def allowed(state: str, stuck: bool, run_state: str) -> list[TaskAction]:
    """A hold on a task that cannot start anyway would only keep its run open."""
    may_hold = not stuck and run_state in ACTIVE_RUN_STATES
    return [
        action for action, rule in RULES.items() if state in rule.states and (action != "hold" or may_hold)
    ]


@transaction.atomic
def act_on_tasks(
    run: Run, names: list[str], action: TaskAction, who: str, reason: str = "", value: float | None = None
) -> Action:
    names = list(dict.fromkeys(names))
    _edit(run, lambda stored: _TaskEdit(stored, value).apply(action, names))
    text = RULES[action].done.format(plain(listing(names)), value)
    return audit_log.record(who, action, text, run.scenario_id, run.id, names, reason)


@transaction.atomic
def cancel_run(run: Run, who: str, reason: str = "") -> Action:
    _edit(run, _cancel_all)
    return audit_log.record(
        who, "cancel_run", f"cancelled the run {run.key}", run.scenario_id, run.id, reason=reason
    )


@transaction.atomic
def cancel_runs(
    scenario: Scenario, who: str, first: date | None = None, last: date | None = None, reason: str = ""
) -> Action:
    """All its active runs, or those from the first date to the last."""
    lock_scenarios([(scenario.namespace, scenario.name)], scenario.is_example)
    applied_scenario(scenario)
    active = scenario.runs.filter(dispatched=True, state__in=ACTIVE_RUN_STATES)
    chosen = active.filter(date__range=(first or date.min, last or date.max)).order_by("date", "id")
    if not (keys := dict(chosen.values_list("id", "key"))):
        dates = " of those dates" if first or last else ""
        raise Refusal(f"the scenario {quote(str(scenario))} has no active run{dates}")
    revise(list(keys), _cancel_all)
    wake_dispatcher(list(keys))
    names = list(keys.values())
    which = (
        f"the run {names[0]}" if len(names) == 1 else f"{len(names):,} runs, from {names[0]} to {names[-1]}"
    )
    text = f"cancelled {which}"
    return audit_log.record(who, "cancel_runs", text, scenario.id, reason=reason, run_ids=list(keys))


def _cancel_all(stored: StoredRun) -> None:
    if stored.row.state in ("finished", "cancelled"):
        raise Refusal(f"the run {quote(str(stored.row))} is {stored.row.state} already")
    open_tasks = [it["name"] for it in stored.document["tasks"] if it["state"] in RULES["cancel"].states]
    _TaskEdit(stored, None).apply("cancel", open_tasks)


@transaction.atomic
def set_paused(scenario: Scenario, paused: bool, who: str, reason: str = "") -> Action:
    applied = applied_scenario(scenario)
    if not AppliedScenario.objects.filter(pk=applied.pk, paused=not paused).update(paused=paused):
        raise Refusal(
            f"the scenario {quote(str(scenario))} is {'paused already' if paused else 'not paused'}"
        )
    if (
        not paused
        and applied.catch_up
        and (first := scenario.missed_ticks.aggregate(first=Min("tick"))["first"])
    ):
        AppliedScenario.objects.filter(pk=applied.pk).update(next_tick=first)
    announce([], [scenario.id])
    wake_dispatcher([], settings=True)
    action = "pause" if paused else "resume"
    return audit_log.record(who, action, f"{action}d the scenario", scenario.id, reason=reason)


@transaction.atomic
def dismiss_missed(scenario: Scenario, who: str, reason: str = "") -> Action:
    number, _ = MissedTick.objects.filter(scenario=scenario).delete()
    return audit_log.record(
        who, "dismiss", f"dismissed {count(number, 'missed run')}", scenario.id, reason=reason
    )


def _edit(run: Run, edit: Callable[[StoredRun], None]) -> None:
    if not run.dispatched:
        raise Refusal(f"the run {quote(str(run))} is only mirrored here; act on it in its own scheduler")
    applied_scenario(run.scenario)
    revise([run.id], edit)
    wake_dispatcher([run.id])


class _TaskEdit:
    def __init__(self, stored: StoredRun, value: float | None) -> None:
        self.stored, self.value, self.now = stored, value, timezone.now()
        self.tasks = {task["name"]: task for task in stored.document["tasks"]}

    def apply(self, action: TaskAction, names: list[str]) -> None:
        for name in names:
            if name not in self.tasks:
                raise Refusal(f"this run has no task {quote(name)}")
            state = self.tasks[name]["state"]
            if action not in allowed(state, name in self.stored.stuck, self.stored.row.state):
                why = (
                    "cannot start as it is"
                    if state in RULES[action].states
                    else f"is {state.replace('error', 'in error')}"
                )
                raise Refusal(f"“{RULES[action].title}” does not apply to {quote(name)}, which {why}")
        if action == "resolve":
            self._check_order(names)
        for name in self._with_downstream(names) if action == "rerun" else names:
            getattr(self, f"_{action}")(self.tasks[name])

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.stored.row.scenario_id, int(self.stored.document["version"]))

    def _with_downstream(self, names: list[str]) -> list[str]:
        found = with_descendants(self.plan.parents, names)
        if running := sorted(name for name in found if self.tasks[name]["state"] == "running"):
            raise Refusal(f"still running downstream: {plain(listing(running))}; cancel that first, or wait")
        return sorted(found)

    def _check_order(self, names: list[str]) -> None:
        """The children of a resolved task would overtake its parents."""
        settled = {*names, *self.stored.stuck, *blocked_tasks(self.stored.snapshot())}
        for name in names:
            for parent in self.tasks[name]["after"]:
                if parent not in settled and self.tasks[parent]["state"] not in COMPLETED:
                    raise Refusal(
                        f"{quote(name)} still waits for {quote(parent)}, which its children would overtake;"
                        " hold it, and resolve it when that has ended"
                    )

    def _retry(self, task: TaskDocument) -> None:
        """With a fresh set of tries, and at once."""
        declared = self.plan.tasks[task["name"]]
        task["state"], task["retryable"] = "waiting", True
        task["retry_limit"] = len(task["attempts"]) + (declared.retry_limit if declared.retryable else 1)
        task["backoff_seconds"] = 0
        task.pop("resolved_at", None)

    def _rerun(self, task: TaskDocument) -> None:
        held = task["state"] == "held"
        if task["attempts"] or task["state"] not in ("waiting", "held"):
            self._retry(task)
        if held:
            task["state"] = "held"

    def _resolve(self, task: TaskDocument) -> None:
        self._release(task)
        task["state"], task["resolved_at"] = "resolved", self.now

    def _hold(self, task: TaskDocument) -> None:
        task["state"], task["holds"] = "held", [*task.get("holds", ()), {"started_at": self.now}]

    def _release(self, task: TaskDocument) -> None:
        failed = task["attempts"] and task["attempts"][-1].get("outcome") in FAILURES
        task["state"] = "error" if failed else "waiting"
        for hold in task.get("holds", ()):
            hold.setdefault("finished_at", self.now)

    def _cancel(self, task: TaskDocument) -> None:
        if task["state"] == "running":  # it keeps its slot until it has really stopped
            Execution.objects.filter(task_id=self.stored.task_ids[task["name"]]).update(cancelled=True)
        else:
            self._release(task)
            task["state"] = "cancelled"

    def _priority(self, task: TaskDocument) -> None:
        if self.value is None or not abs(self.value) <= 10**9 or self.value % 1:
            raise Refusal("a priority is a whole number, of up to nine digits")
        task["priority"] = int(self.value)

    def _weight(self, task: TaskDocument) -> None:
        if self.value is None or not 0 <= self.value <= 10**9:
            raise Refusal("a weight is a number, 0 or more")
        for row in self._capacities:
            applies = not row.name or row.name == (
                task.get("group") if row.scope == "group" else task.get("connection")
            )
            if applies and row.load and self.value > row.load:
                raise Refusal(f"that is more than the load of {row} ({row.load:g})")
        task["weight"] = self.value

    @cached_property
    def _capacities(self) -> list[Capacity]:
        return capacities.applying_to(self.stored.row.scenario_id, self.plan.file)
