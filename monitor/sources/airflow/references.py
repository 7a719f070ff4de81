"""References to other DAG runs, the same by REST and by OpenLineage."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from monitor.documents.mapped import Instance
from monitor.documents.schema import LONGEST_CAVEAT, MAX_REFERENCES, Reference, RunDocument, TaskDocument
from monitor.documents.values import valid_date

CUT = f"Only the latest {MAX_REFERENCES:,} links of a run or a task are kept, and this run has more."


class Links(NamedTuple):
    triggered_by: list[Reference]
    of_tasks: dict[Instance, dict[str, Any]]  # fields of the run document


def sensed(
    dag: str, tasks: Sequence[str], keys: Sequence[str] = (), dates: Sequence[str] = ()
) -> list[Reference]:
    """What an ExternalTaskSensor waits for, the latest run last. With no tasks it is the whole run."""
    runs: list[dict[str, str]] = [{"key": it} for it in keys] or [{"date": it} for it in dates] or [{}]
    parts = [{"task": it} for it in tasks] or [{}]
    enough = MAX_REFERENCES // len(parts) + 1  # for `within_limits` to see that there are too many
    found: list[Any] = [{"scenario": dag, **run, **part} for run in runs[-enough:] for part in parts]
    return found


def logical_dates(listed: str) -> tuple[str, ...]:
    """As a sensor prints them. If one is unreadable there are none, since the rest would pass for all."""
    with suppress(ValueError):
        return tuple(valid_date(it) for it in sorted(set(map(_instant, listed.split(",")))))
    return ()


def distinct(references: Iterable[Reference]) -> list[Reference]:
    return list({tuple(sorted(it.items())): it for it in references}.values())


def within_limits(document: dict[str, Any]) -> dict[str, Any]:
    """Too many links must not make a run unreadable."""
    lists = [document.get("triggered_by", ())]
    lists += [
        task[field] for task in document["tasks"] for field in ("waits_for", "triggers") if field in task
    ]
    if too_long := [it for it in lists if len(it) > MAX_REFERENCES]:
        for references in too_long:
            del references[:-MAX_REFERENCES]
        document["caveat"] = f"{document.get('caveat', '')} {CUT}".strip()[-LONGEST_CAVEAT:]
    return document


def copy_links(origin: RunDocument, target: RunDocument) -> None:
    """Between two accounts of one run. Each channel has links that the other lacks, or that it has lost."""
    if "logical_date" in origin:
        target.setdefault("logical_date", origin["logical_date"])
    if _says_more(origin.get("triggered_by", []), target.get("triggered_by", [])):
        target["triggered_by"] = origin["triggered_by"]
    linked = {
        it["name"]: it for it in origin["tasks"] if it.keys() & {"waits_for", "triggers", "cleared_after"}
    }
    for task in target["tasks"] if linked else ():
        if (other := linked.get(task["name"])) is None:
            continue
        is_over = "triggers" in other and not _is_at_the_same_try(other, task)  # the next starts its own run
        if not is_over and _says_more(other.get("waits_for", []), task.get("waits_for", [])):
            task["waits_for"], task["sensor"] = other["waits_for"], True
        if "triggers" in other:
            task["triggers"] = distinct([*other["triggers"], *task.get("triggers", ())])[-MAX_REFERENCES:]
        cleared = {*other.get("cleared_after", ()), *task.get("cleared_after", ())}
        if ids := [it["id"] for it in task["attempts"][:-1] if it.get("id") in cleared]:
            task["cleared_after"] = ids


def _is_at_the_same_try(before: TaskDocument, now: TaskDocument) -> bool:
    tries = len(now["attempts"])
    will_retry = now["state"] == "waiting" or (now["state"] == "error" and now.get("retry_limit", 0) > tries)
    return tries == len(before["attempts"]) and not will_retry


def _says_more(some: list[Reference], others: list[Reference]) -> bool:
    def exactness(references: list[Reference]) -> int:
        return min((2 if "key" in it else 1 if "date" in it else 0 for it in references), default=-1)

    if others and not {it["scenario"] for it in some} >= {it["scenario"] for it in others}:
        return False
    return exactness(some) > exactness(others)


def _instant(text: str) -> datetime:
    if (moment := datetime.fromisoformat(text.strip())).tzinfo is None:
        raise ValueError("it has no zone")
    return moment
