"""Folds a document, which may be partial or out of date, into the stored one."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from monitor.documents.defaults import STATES_OF_A_LAST_ATTEMPT, in_order, settle_outcomes
from monitor.documents.halves import is_a_half, paired_by_time
from monitor.documents.schema import AttemptDocument, RunDocument, TaskDocument
from monitor.documents.states import CHIPS, TaskState
from monitor.documents.validation import check_span
from monitor.lib.refusals import place, quote

STEPS: dict[str | None, int] = {"waiting": 0, "running": 1}  # and then it ends
CLOCK_SKEW = timedelta(seconds=1)
Pairs = list[tuple[int | None, AttemptDocument]]
Fits = Callable[[AttemptDocument, AttemptDocument], bool]  # whether the two may be one attempt


def ids_agree(one: AttemptDocument, other: AttemptDocument) -> bool:
    return "id" not in one or "id" not in other or one["id"] == other["id"]


def merged(stored: RunDocument, incoming: RunDocument, fits: Fits = ids_agree) -> RunDocument:
    """States that no longer follow from the attempts are dropped, for `settle` to work out again."""
    tasks = {task["name"]: task for task in stored["tasks"]}
    progressed = any_behind = False
    for task in incoming["tasks"]:
        before = tasks.get(task["name"])
        if before is not None:
            with place(f"task {quote(task['name'])}"):
                task, behind = _merged_task(before, task, fits)
            any_behind |= behind
        tasks[task["name"]] = task
        progressed |= before is None or _progress(task) != _progress(before)
    if any_behind or _is_late(stored, incoming, tasks):
        incoming = incoming.copy()
        incoming.pop("state", None)
        incoming.pop("finished_at", None)

    outdated = is_outdated(incoming, stored)
    run: RunDocument = {**incoming, **stored} if outdated else {**stored, **incoming}
    run["tasks"] = list(tasks.values())
    if "limit" in incoming and "limit_inferred" not in incoming and not outdated:
        run.pop("limit_inferred", None)
    if "groups" in stored and "groups" in incoming and not outdated:
        run["groups"] = stored["groups"] | incoming["groups"]
    if "connections" in stored and "connections" in incoming and not outdated:
        run["connections"] = stored["connections"] | incoming["connections"]
    run["dependencies_known"] = stored["dependencies_known"] or incoming.get(
        "dependencies_known", any("after" in task for task in incoming["tasks"])
    )
    if not outdated and "state" not in incoming and not _stays_cancelled(stored, run):
        if progressed or "finished_at" in incoming:
            del run["state"]
        if progressed and "finished_at" not in incoming:
            run.pop("finished_at", None)
    return run


def is_outdated(incoming: RunDocument | TaskDocument, stored: RunDocument | TaskDocument) -> bool:
    return _is_before(incoming.get("observed_at"), stored.get("observed_at"))


def keep_milestones(stored: RunDocument, whole: RunDocument) -> None:
    """For a document that replaces the stored one, from a source that knows no milestones."""
    names = {task["name"] for task in whole["tasks"]}
    if kept := [it for it in stored.get("milestones", ()) if names.issuperset(it["tasks"])]:
        whole["milestones"] = kept


def recomputed(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """For a run that is worked out afresh from all that its source has ever said."""
    keep_milestones(stored, incoming)
    kept: Any = {
        key: value
        for key, value in stored.items()
        if key in ("limit", "timezone", "note", "run_type", "scheduled_for")
    }
    return kept | incoming  # type: ignore[no-any-return]


def with_tasks_of(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """For a source whose tasks replace the stored ones, and which has no other news of the run."""
    run = stored.copy()
    run["tasks"] = list({it["name"]: it for it in (*stored["tasks"], *incoming["tasks"])}.values())
    if "state" not in incoming:
        del run["state"]
    return run


def copy_messages(origin: RunDocument, target: RunDocument, overwrite: bool = False) -> None:
    """Of the attempts that have the same id and outcome in both."""
    messages = {
        (task["name"], attempt["id"], attempt.get("outcome")): attempt["message"]
        for task in origin["tasks"]
        for attempt in task["attempts"]
        if "message" in attempt and "id" in attempt
    }
    for task in target["tasks"] if messages else ():
        for attempt in task["attempts"]:
            message = messages.get((task["name"], attempt.get("id", ""), attempt.get("outcome")))
            if message and (overwrite or "message" not in attempt):
                attempt["message"] = message


def _stays_cancelled(stored: RunDocument, run: RunDocument) -> bool:
    """Unless all of its cancelled tasks have been run again."""
    if stored["state"] != "cancelled":
        return False
    tasks = {task["name"]: task for task in run["tasks"]}
    cancelled = [task for task in stored["tasks"] if task["state"] == "cancelled"]
    return not cancelled or any(len(tasks[it["name"]]["attempts"]) <= len(it["attempts"]) for it in cancelled)


def _is_late(stored: RunDocument, incoming: RunDocument, tasks: dict[str, TaskDocument]) -> bool:
    """It would take the run back a step, with neither a time of its own nor work that has come since."""
    if "observed_at" in incoming or STEPS.get(incoming.get("state"), 2) >= STEPS.get(stored["state"], 2):
        return False
    before, end = {task["name"]: task for task in stored["tasks"]}, stored.get("finished_at")
    for name in (task["name"] for task in incoming["tasks"]):
        task = tasks[name]
        if name not in before or _progress(task) != _progress(before[name]):
            ends = [it.get("finished_at") for it in task.get("attempts", ())]
            if task.get("state") in ("waiting", "running", "held") or not (end and ends):
                return False
            if not all(it and it <= end for it in ends):
                return False
    return True


def _progress(task: TaskDocument) -> object:
    return task.get("state"), _tries(task), task.get("retry_limit"), task.get("retryable")


def _tries(task: TaskDocument) -> object:
    return [(a.get("started_at"), a.get("finished_at"), a.get("outcome")) for a in task.get("attempts", ())]


def _is_before(moment: datetime | None, other: datetime | None) -> bool:
    return moment is not None and other is not None and moment < other


def _merged_task(stored: TaskDocument, incoming: TaskDocument, fits: Fits) -> tuple[TaskDocument, bool]:
    """Also tells whether the attempts show that `incoming` is the older of the two."""
    outdated = is_outdated(incoming, stored)
    pairs = matched(stored["attempts"], incoming.get("attempts", []), fits)
    stands = "resolved_at" not in incoming and _adds_only_times_to_a_failure(stored, pairs)
    state = incoming.get("state", stored["state"] if stands else None)
    attempts = _merged_attempts(stored["attempts"], pairs, state, outdated)
    behind = not outdated and _is_behind(stored, incoming, pairs, attempts)
    task: TaskDocument = {**incoming, **stored} if outdated else {**stored, **incoming}
    task["attempts"] = attempts
    if "holds" in stored and "holds" in incoming:
        first, second = (incoming, stored) if outdated or behind else (stored, incoming)
        holds = {hold["started_at"]: hold for hold in first["holds"] + second["holds"]}
        task["holds"] = [holds[start] for start in sorted(holds)]
    if behind:
        task["state"] = stored["state"]
    # An outdated report of an earlier attempt must not undo a state that was observed after it.
    derive = not outdated and not stands and (behind or "state" not in incoming)
    if derive and (_tries(task) != _tries(stored) or task.get("resolved_at") != stored.get("resolved_at")):
        del task["state"]
    return task, behind


def _adds_only_times_to_a_failure(stored: TaskDocument, pairs: Pairs) -> bool:
    """One hook has reported the task's state, and another reports when its last attempt began or ended."""
    if stored["state"] not in STATES_OF_A_LAST_ATTEMPT or not pairs or any(at is None for at, _ in pairs):
        return False
    (position, incoming), last = pairs[-1], stored["attempts"][-1]
    if position != len(stored["attempts"]) - 1 or "outcome" in incoming:
        return False
    # A failure from before the attempt began is that of an earlier one.
    if not (known := last.keys() & {"started_at", "finished_at"}) or _is_before(
        stored.get("observed_at"), last.get("started_at")
    ):
        return False
    return all(incoming.get(it) == last.get(it) for it in known & incoming.keys())


def _merged_attempts(
    stored: list[AttemptDocument], pairs: Pairs, state: TaskState | None, outdated: bool
) -> list[AttemptDocument]:
    attempts = list(stored)
    for number, (position, attempt) in enumerate(pairs, 1):
        if position is not None:
            before = attempts[position]
            is_older = outdated or _reopens(before, attempt)
            attempt = _over(attempt, before) if is_older else _over(before, attempt)
            check_span(attempt.get("started_at"), attempt.get("finished_at"))
        if number == len(pairs) and state in STATES_OF_A_LAST_ATTEMPT:
            # That is so even if the state itself turns out to be out of date.
            settle_outcomes([attempt := attempt.copy()], state)
        if position is None:
            attempts.append(attempt)
        else:
            attempts[position] = attempt
    return paired_by_time(attempts) if len(pairs) == 1 and is_a_half(pairs[0][1]) else attempts


def _over(older: AttemptDocument, newer: AttemptDocument) -> AttemptDocument:
    """A message goes with the outcome that it explains."""
    attempt: AttemptDocument = {**older, **newer}
    if "message" not in newer and older.get("outcome", attempt.get("outcome")) != attempt.get("outcome"):
        attempt.pop("message", None)
    return attempt


def _reopens(stored: AttemptDocument, incoming: AttemptDocument) -> bool:
    return "outcome" in stored and "outcome" not in incoming and "finished_at" not in incoming


def _is_behind(
    stored: TaskDocument, incoming: TaskDocument, pairs: Pairs, attempts: list[AttemptDocument]
) -> bool:
    """It shows an ended attempt as open, or has not heard of the last of the merged `attempts`."""
    if _is_before(stored.get("observed_at"), incoming.get("observed_at")):
        return False
    known = stored["attempts"]
    if any(position is not None and _reopens(known[position], attempt) for position, attempt in pairs):
        return True
    if not known or "observed_at" in incoming or incoming.get("state") in CHIPS["manual"]:
        return False
    if not pairs:
        return incoming.get("state") == "waiting"
    last = in_order(attempts)[-1]
    return all(
        _reopens(last, it)
        if _tells_of(it, last)
        else _precedes(it, last) or (position is not None and position < len(known) - 1)
        for position, it in pairs
    )


def _precedes(attempt: AttemptDocument, other: AttemptDocument) -> bool:
    """Clearly so. One that overlaps the other may be a correction, or come from another clock."""
    if not (begins := other.get("started_at") or other.get("finished_at")):
        return False
    if "finished_at" in attempt:
        return attempt["finished_at"] <= begins and attempt["finished_at"] != other.get("finished_at")
    return _is_before(attempt.get("started_at"), begins - CLOCK_SKEW)


def _tells_of(incoming: AttemptDocument, attempt: AttemptDocument) -> bool:
    return all(
        incoming.get(key) == attempt.get(key) for key in incoming.keys() & {"id", "started_at", "finished_at"}
    )


def matched(stored: list[AttemptDocument], incoming: list[AttemptDocument], fits: Fits) -> Pairs:
    """Pair each incoming attempt with the position of the stored one that it describes, if any."""
    positions: defaultdict[Hashable, OrderedDict[int, None]] = defaultdict(OrderedDict)
    for position, attempt in enumerate(stored):
        for mark in _marks(attempt):
            positions[mark][position] = None

    pairs: Pairs = []
    last_is_free = bool(stored)
    for attempt in incoming:
        halves = [len(stored) - 1] if last_is_free and _are_halves(stored[-1], attempt) else []
        found = chain(*(positions.get(clue, ()) for clue in _clues(attempt)), halves)
        match = next((position for position in found if fits(stored[position], attempt)), None)
        if match is not None:
            last_is_free &= match != len(stored) - 1
            for mark in _marks(stored[match]):
                del positions[mark][match]
        pairs.append((match, attempt))
    return pairs


def _marks(attempt: AttemptDocument) -> list[Hashable]:
    start, end = attempt.get("started_at"), attempt.get("finished_at")
    return [("id", attempt.get("id")), ("span", start, end), ("start", start), ("end", end)]


def _clues(attempt: AttemptDocument) -> list[Hashable]:
    """What to look for among the stored attempts, the surest first."""
    start, end = attempt.get("started_at"), attempt.get("finished_at")
    clues: list[Hashable] = [("id", attempt["id"])] if "id" in attempt else []
    clues.append(("span", start, end))
    if start:
        clues.append(("start", start))
    if end:
        clues.append(("span", None, end) if start else ("end", end))
    return clues


def _are_halves(one: AttemptDocument, other: AttemptDocument) -> bool:
    """A hook that reports the start, and another that reports the end, mean one attempt."""
    opening, closing = (one, other) if "started_at" in one else (other, one)
    if "finished_at" in opening or "outcome" in opening or "started_at" in closing:
        return False
    return "started_at" in opening and opening["started_at"] <= closing.get(
        "finished_at", opening["started_at"]
    )
