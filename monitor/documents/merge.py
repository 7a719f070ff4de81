"""Folds a document, which may be partial or out of date, into the stored one."""

from collections import defaultdict
from collections.abc import Hashable
from datetime import datetime

from monitor.documents.schema import AttemptDocument, RunDocument, TaskDocument
from monitor.documents.validation import check_span
from monitor.refusals import place, quote


def merged(stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """States that no longer follow from the attempts are dropped, for `settle` to work out again."""
    tasks = {task["name"]: task for task in stored["tasks"]}
    outdated = _is_before(incoming.get("observed_at"), stored.get("observed_at"))
    progressed = False
    for task in incoming["tasks"]:
        before = tasks.get(task["name"])
        if before is not None:
            with place(f"task {quote(task['name'])}"):
                task, reopens = _merged_task(before, task)
            outdated |= reopens and "observed_at" not in incoming
        tasks[task["name"]] = task
        progressed |= before is None or _progress(task) != _progress(before)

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
    if not outdated and "state" not in incoming and stored["state"] != "cancelled":
        if progressed or "finished_at" in incoming:
            del run["state"]
        if progressed and "finished_at" not in incoming:
            run.pop("finished_at", None)
    return run


def _progress(task: TaskDocument) -> object:
    return task.get("state"), _tries(task), task.get("retry_limit"), task.get("retryable")


def _tries(task: TaskDocument) -> object:
    return [(a.get("started_at"), a.get("finished_at"), a.get("outcome")) for a in task.get("attempts", ())]


def _is_before(moment: datetime | None, other: datetime | None) -> bool:
    return moment is not None and other is not None and moment < other


def _merged_task(stored: TaskDocument, incoming: TaskDocument) -> tuple[TaskDocument, bool]:
    """Also tells whether `incoming` shows an ended attempt as open, which dates it."""
    outdated = _is_before(incoming.get("observed_at"), stored.get("observed_at"))
    attempts = list(stored["attempts"])
    reopens = False
    for position, attempt in _matched(stored["attempts"], incoming.get("attempts", [])):
        if position is None:
            attempts.append(attempt)
            continue
        before = attempts[position]
        stale = "outcome" in before and "outcome" not in attempt and "finished_at" not in attempt
        reopens |= stale
        attempt = {**attempt, **before} if outdated or stale else {**before, **attempt}
        check_span(attempt.get("started_at"), attempt.get("finished_at"))
        attempts[position] = attempt

    newer = _is_before(stored.get("observed_at"), incoming.get("observed_at"))
    outdated |= reopens and not newer
    task: TaskDocument = {**incoming, **stored} if outdated else {**stored, **incoming}
    task["attempts"] = attempts
    if "holds" in stored and "holds" in incoming:
        first, second = (incoming, stored) if outdated else (stored, incoming)
        holds = {hold["started_at"]: hold for hold in first["holds"] + second["holds"]}
        task["holds"] = [holds[start] for start in sorted(holds)]
    state_given = "state" in incoming and not outdated
    if state_given:
        return task, reopens
    # A late report of an earlier attempt must not undo a state that was observed after it.
    tried_since = _tries(task) != _tries(stored) and not (outdated and "observed_at" in stored)
    if tried_since or ("resolved_at" in incoming and not outdated):
        del task["state"]
    return task, reopens


def _matched(
    stored: list[AttemptDocument], incoming: list[AttemptDocument]
) -> list[tuple[int | None, AttemptDocument]]:
    """Pair each incoming attempt with the position of the stored one that it describes, if any."""
    positions: defaultdict[Hashable, list[int]] = defaultdict(list)
    for position, attempt in enumerate(stored):
        start, end = attempt.get("started_at"), attempt.get("finished_at")
        for clue in ("id", attempt.get("id")), ("span", start, end), ("start", start), ("end", end):
            positions[clue].append(position)

    pairs: list[tuple[int | None, AttemptDocument]] = []
    taken: set[int] = set()
    for attempt in incoming:
        start, end = attempt.get("started_at"), attempt.get("finished_at")
        clues: list[Hashable] = [("id", attempt["id"])] if "id" in attempt else []
        clues.append(("span", start, end))
        if start:
            clues += [("start", start), ("span", None, end)] if end else [("start", start)]
        elif end:
            clues.append(("end", end))
        candidates = (
            position
            for clue in clues
            for position in positions.get(clue, ())
            if position not in taken and _ids_agree(stored[position], attempt)
        )
        match = next(candidates, None)
        if match is not None:
            taken.add(match)
        pairs.append((match, attempt))
    return pairs


def _ids_agree(one: AttemptDocument, other: AttemptDocument) -> bool:
    return "id" not in one or "id" not in other or one["id"] == other["id"]
