"""One Dagster run as its events tell of it: each step's tries, and the steps that a dynamic output adds."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from monitor.documents.states import Outcome
from monitor.sources.dagster.replies import Error, Event, Plan, Run

BLOCKED = re.compile(r"Step (?:still )?blocked by limit for pool (\S+)")
MAPPING_KEY = re.compile(r'Yielded output "\w+" mapping key "(\w+)"')
MODULE = re.compile(r"^dagster[\w.]*\.")
BEGINS = ("ExecutionStepStartEvent", "ExecutionStepRestartEvent")
ENDS: dict[str, Outcome] = {
    "ExecutionStepSuccessEvent": "finished",
    "ExecutionStepFailureEvent": "error",
    "ExecutionStepUpForRetryEvent": "error",
}


@dataclass(slots=True)
class Try:
    blocked_at: datetime | None = None
    pool: str = ""  # that blocked it
    launched_at: datetime | None = None  # its process, which takes seconds to start
    started_at: datetime | None = None
    finished_at: datetime | None = None
    outcome: Outcome | None = None
    message: str | None = None
    remark: str = ""  # a check that has failed, or the signal that killed it
    retry_after: float | None = None  # if it is to be tried again


@dataclass
class Execution:
    run: Run
    plan: Plan
    cursor: str | None = None
    tries: defaultdict[str, list[Try]] = field(default_factory=lambda: defaultdict(list))
    skipped: set[str] = field(default_factory=set)
    mapping_keys: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    trouble: str = ""  # of the run itself
    is_in_one_process: bool = False
    with_news: set[str] = field(default_factory=set)  # the steps that the run document does not yet show

    @cached_property
    def planned(self) -> set[str]:
        return {it.key for it in self.plan.steps}

    def take(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.stepKey:
                self.with_news.add(event.stepKey)
                self._take_of_step(event.stepKey, event)
            elif event.error or (event.kind == "RunFailureEvent" and not self.trouble):
                self.trouble = message_of(event.error) if event.error else event.message
            self.is_in_one_process |= (
                event.message.startswith("Executing steps in process") and not event.stepKey
            )

    def _take_of_step(self, step: str, event: Event) -> None:
        at = event.timestamp
        if event.kind == "EngineEvent" and (blocked := BLOCKED.match(event.message)):
            it = self._open_try(step)
            it.blocked_at, it.pool = it.blocked_at or at, blocked[1]
        elif event.kind == "StepWorkerStartingEvent":
            self._open_try(step).launched_at = at
        elif event.kind in BEGINS:
            self._open_try(step).started_at = at
        elif event.kind == "ExecutionStepOutputEvent" and (mapped := MAPPING_KEY.match(event.message)):
            self.mapping_keys[step][mapped[1]] = None
        elif is_a_remark(event) and self.tries.get(step):
            self.tries[step][-1].remark = f"{self.tries[step][-1].remark}\n{event.message}".strip()
        elif event.kind == "ExecutionStepSkippedEvent":
            self.skipped.add(step)
        elif event.kind in ENDS:
            it = self._open_try(step)
            it.started_at = it.started_at or it.launched_at or at
            it.finished_at, it.outcome = max(at, it.started_at), ENDS[event.kind]
            if it.outcome == "error":
                it.message = message_of(event.error) if event.error else event.message
            if it.remark:
                it.message = f"{it.remark}\n{it.message or ''}".strip()
                it.outcome = "warning" if it.outcome == "finished" else it.outcome
            if event.kind == "ExecutionStepUpForRetryEvent":
                it.retry_after = event.secondsToWait or 0

    def _open_try(self, step: str) -> Try:
        tries = self.tries[step]
        if not tries or tries[-1].outcome:
            tries.append(Try())
        return tries[-1]


def is_a_remark(event: Event) -> bool:
    if event.kind == "AssetCheckEvaluationEvent":
        return "did not pass" in event.message
    return event.kind == "EngineEvent" and "child process for step" in event.message


def message_of(error: Error) -> str:
    return MODULE.sub("", error.real.message.partition("\n\nStack Trace:")[0].strip())
