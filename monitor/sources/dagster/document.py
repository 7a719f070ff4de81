"""A Dagster run, with its re-executions, as a run document."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from urllib.parse import quote

from monitor.documents.schema import AttemptDocument, RunDocument
from monitor.documents.values import given, labels
from monitor.lib.wording import duration
from monitor.sources.dagster.catalogue import Catalogue
from monitor.sources.dagster.causes import Cause
from monitor.sources.dagster.execution import Execution
from monitor.sources.dagster.replies import Run
from monitor.sources.dagster.steps import graph_of, op_of
from monitor.sources.dagster.tries import Json, WaitOf, progress_of

STATES = {"SUCCESS": "finished", "FAILURE": "error", "CANCELED": "cancelled"}
NOT_STARTED = ("QUEUED", "NOT_STARTED", "STARTING", "MANAGED")
NOTABLE_QUEUE = 60  # seconds
FIRST_IS_GONE = "Dagster no longer has the first run, so a wait may only be the time until a re-execution."
ITSELF = "(run)"  # the task that holds a failure which is no step's


@dataclass(frozen=True, slots=True)
class Surroundings:
    scenario: str
    link: str
    catalogue: Catalogue
    cause: Cause
    usual_steps: Collection[str]
    wait_of: WaitOf


class Writer:
    """Of one run. While only its steps have news, it works out only those again."""

    def __init__(self) -> None:
        self._basis: object = None  # all else that the last document rests on
        self._document: Json = {}
        self._settled: dict[str, tuple[int, Json]] = {}  # each step's position, and its fixed fields

    def document(self, family: Sequence[Execution], around: Surroundings) -> Json:
        """`family` has the first run, and then its re-executions. Their news is taken."""
        runs = [(it.run, it.trouble, it.is_in_one_process) for it in family]
        basis, news = (runs, around.scenario, around.catalogue.workspace), set[str]()
        news.update(*(it.with_news for it in family))
        shown = [family[0], *(it for it in family[1:] if it.tries or it.run.status != "CANCELED")]
        if basis == self._basis and news <= self._settled.keys():
            tasks = self._document["tasks"].copy()
            for position, fixed in (self._settled[it] for it in news):
                tasks[position] = _task(fixed, shown, around)
            self._document = self._document | {"tasks": tasks}
        else:
            graph = graph_of(shown, () if shown[-1].run.ended_at else around.usual_steps)
            steps = _fixed_fields(graph.parents, shown[0], around.catalogue)
            self._document = _run([_task(it, shown, around) for it in steps], shown, around)
            self._settled = {
                it["name"]: (at, it) for at, it in enumerate(steps) if it["name"] in graph.settled
            }
        self._basis = basis
        for it in family:
            it.with_news.clear()
        return self._document


def _fixed_fields(graph: dict[str, list[str]], first: Execution, catalogue: Catalogue) -> list[Json]:
    pools, groups = _pools(first.run, catalogue), catalogue.groups_of(first.run)
    priorities = _priorities(first)
    return [
        {
            "name": step,
            "after": parents,
            "group": groups.get(step) or op_of(step).rpartition(".")[0] or None,
            "connection": pools.get(op_of(step)),
            "priority": priorities.get(op_of(step)),
        }
        for step, parents in graph.items()
    ]


def _task(fixed: Json, family: Sequence[Execution], around: Surroundings) -> Json:
    return given(fixed | progress_of(fixed["name"], family, around.link, around.wait_of))


def _pools(run: Run, catalogue: Catalogue) -> dict[str, str]:
    return catalogue.pools_of(run.pipelineSnapshotId if run.allPools else None)


def _run(tasks: list[Json], family: Sequence[Execution], around: Surroundings) -> Json:
    first, last, catalogue = family[0].run, family[-1].run, around.catalogue
    state, gone = _state(family, tasks), FIRST_IS_GONE * bool(first.rootRunId)
    is_backfill, tags = "dagster/backfill" in first.tag, first.tag
    return {
        "scenario": around.scenario,
        "key": first.key,
        "state": state,
        "run_type": "backfill" if is_backfill else "scheduled" if around.cause.due_at else "triggered",
        "date": _date_of(tags.get("dagster/partition") or tags.get("dagster/asset_partition_range_end", "")),
        "planned_at": around.cause.due_at or first.creationTime,
        "started_at": first.startTime,
        "finished_at": max(it.run.ended_at or it.run.creationTime for it in family)
        if state in STATES.values()
        else None,
        "triggered_by": around.cause.runs or None,
        "initiator": (
            tags.get("dagster/schedule_name") or tags.get("dagster/sensor_name") or tags.get("user", "")
        )[:250],
        "url": f"{around.link}/runs/{quote(last.id)}",
        "dependencies_known": family[0].plan.executionPlan is not None,
        "caveat": " ".join(filter(None, [around.cause.doubt, gone, *(_queue_note(it.run) for it in family)])),
        "limit": _most_at_once(family[0]),
        "connections": {
            it: {"limit": size}
            for it in set(_pools(first, catalogue).values())
            if (size := catalogue.limit_of(it))
        },
        **labels(catalogue.owners_of(first, {it["name"] for it in tasks}), tags_of(first)),
        "tasks": tasks + _failures_of_the_run(family),
    }


def tags_of(run: Run) -> list[str]:
    return [f"{key}={it}" if it else key for key, it in run.tag.items() if not key.startswith("dagster")]


def _state(family: Sequence[Execution], tasks: list[Json]) -> str:
    """A re-execution of some steps may succeed, and leave others failed."""
    if any(not it.run.ended_at for it in family):
        return "waiting" if len(family) == 1 and family[0].run.status in NOT_STARTED else "running"
    state = STATES[family[-1].run.status]
    is_incomplete = len(family) > 1 and any(it["state"] in ("error", "waiting", "cancelled") for it in tasks)
    return STATES[family[0].run.status] if state == "finished" and is_incomplete else state


def _failures_of_the_run(family: Sequence[Execution]) -> list[Json]:
    """Those that are no step's, such as a failed launch, with the start that got past them."""
    attempts: list[Json] = []
    for it in family:
        tries = (its[-1] for its in it.tries.values())
        has_a_cause = any(one.started_at and one.outcome in (None, "error") for one in tries)
        if it.run.status == "FAILURE" and not has_a_cause:
            at, result = it.run.ended_at, {"outcome": "error", "message": it.trouble}
        elif attempts and attempts[-1]["outcome"] == "error" and it.run.startTime:
            at, result = it.run.startTime, {"outcome": "finished"}
        else:
            continue
        attempts.append({"id": f"{it.run.id}/1", "started_at": at, "finished_at": at, **result})
    if not attempts:
        return []
    state = attempts[-1]["outcome"]
    return [{"name": ITSELF, "state": state, "after": [], "retry_limit": len(attempts), "attempts": attempts}]


def _priorities(it: Execution) -> dict[str, int]:
    found: dict[str, int] = {}
    for step in it.plan.steps:
        with suppress(ValueError):
            found |= {
                op_of(step.key): int(one.value) for one in step.metadata if one.key == "dagster/priority"
            }
    return {op: priority for op, priority in found.items() if abs(priority) < 2**31}


def _most_at_once(it: Execution) -> int | None:
    """Dagster does not tell of one that is set on the job itself."""
    with suppress(LookupError, TypeError, AttributeError):
        config = (it.plan.runConfig or {})["execution"]["config"]
        if isinstance(most := config.get("multiprocess", config)["max_concurrent"], int) and most > 0:
            return most
    return 1 if it.is_in_one_process else None


def _queue_note(run: Run) -> str:
    waited = (run.startTime - run.creationTime).total_seconds() if run.startTime else 0
    who = "A re-execution" if run.rootRunId else "It"
    return f"{who} waited {duration(waited)} to be launched, as in Dagster's run queue." * (
        waited > NOTABLE_QUEUE
    )


def _date_of(partition: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(found[0]) if (found := re.search(r"\d{4}-\d\d-\d\d", partition)) else None
    return None


def keep_what_was_deleted(stored: RunDocument, incoming: RunDocument) -> None:
    """The tries of an execution that Dagster no longer has."""
    tasks = {it["name"]: it for it in incoming["tasks"]}
    present = {run_of(it) for task in tasks.values() for it in task["attempts"]}
    for before in stored["tasks"]:
        if gone := [it for it in before["attempts"] if run_of(it) not in present]:
            task = tasks.setdefault(before["name"], before | {"attempts": []})
            task["state"] = task["state"] if task["attempts"] else before["state"]
            task["after"] = sorted({*task["after"], *before["after"]})
            task["attempts"], task["retry_limit"] = gone + task["attempts"], task["retry_limit"] + len(gone)
            incoming["planned_at"] = stored["planned_at"]
    for task in tasks.values():
        task["after"] = [it for it in task["after"] if it in tasks]
    incoming["tasks"] = list(tasks.values())


def run_of(attempt: AttemptDocument) -> str:
    return attempt.get("id", "").partition("/")[0]
