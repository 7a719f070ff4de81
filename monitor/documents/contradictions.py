"""Says where a file's account of a run cannot be true together with the stored one."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import accumulate
from zoneinfo import ZoneInfo

from monitor.documents.defaults import settle_outcomes
from monitor.documents.merge import ids_agree, matched
from monitor.documents.schema import AttemptDocument, RunDocument, TaskDocument
from monitor.documents.states import SUCCESSES
from monitor.lib.refusals import quote

NEVER = datetime.max.replace(tzinfo=UTC)
ENDINGS = {None: "", "finished": "succeeded", "warning": "warned", "error": "failed", "timeout": "timed out"}


def agree(one: AttemptDocument, other: AttemptDocument) -> bool:
    """Whatever both know of the attempt is the same."""
    known = one.keys() & other.keys() & {"id", "started_at", "finished_at", "outcome"}
    return all(one.get(key) == other.get(key) for key in known)


def is_update(stored: RunDocument, incoming: RunDocument) -> bool:
    """It says when it was observed, so the rules for merging know which of the two to believe."""
    return "observed_at" in incoming and incoming["observed_at"] != stored.get("observed_at")


def source_differences(stored: RunDocument, incoming: RunDocument) -> list[str]:
    before, now = stored.get("source_system"), incoming.get("source_system")
    differs = before and now and before != now
    return [f"the stored run comes from {quote(before)}, and the file from {quote(now)}"] if differs else []


class Comparison:
    def __init__(self, stored: RunDocument, incoming: RunDocument, whole: bool) -> None:
        """`whole` is for formats that cannot be partial. A run document is whole if it lists all that ran."""
        self._stored, self._incoming = stored, incoming
        self._zones = [
            ZoneInfo(it.get("timezone", stored.get("timezone", "UTC"))) for it in (stored, incoming)
        ]
        self._before = {task["name"]: task for task in stored["tasks"]}
        self._now = {task["name"]: task for task in incoming["tasks"]}
        self._renamed = dict(self._renames(whole)) if whole or self._before.keys() & self._now.keys() else {}
        listed = {name for name, task in self._now.items() if task.get("attempts")} | self._renamed.keys()
        ran = {name for name, task in self._before.items() if task["attempts"]}
        self.restates = whole or (bool(ran) and ran <= listed and not is_update(stored, incoming))

    def differences(self) -> list[str]:
        found = source_differences(self._stored, self._incoming)
        for old, new in self._renamed.items() if self.restates else ():
            found.append(f"the file has the task {quote(new)} in place of the stored {quote(old)}")
        for name, task in self._now.items():
            if name in self._before and (difference := self._of_task(self._before[name], task)):
                found.append(f"task {quote(name)}: {difference}")
        if found and self._zones[0] != self._zones[1]:  # which would move every attempt
            return ["it was stored in the zone {}, and the file is read in {}".format(*self._zones), found[0]]
        return found

    def strangers(self) -> list[str]:
        """Its new tasks, unless it has an attempt of the stored run, or goes on where that one stands."""
        new = [task for name, task in self._now.items() if name not in self._before]
        common = [(task, self._now[name]) for name, task in self._before.items() if name in self._now]
        if any(set(_starts([before])) & set(_starts([now])) for before, now in common):
            return []
        first, own_first = _first_to_start(self._before), _first_to_start(self._now)
        again = {now["name"] for before, now in common if before["attempts"] and now.get("attempts")}
        begins_anew = first in again or (again and own_first not in self._before)
        goes_on = bool(common) or any(self._before.keys() & task.get("after", ()) for task in new)
        return [] if goes_on and not begins_anew else [task["name"] for task in new]

    def left_out(self) -> list[str]:
        """The stored tasks that it lacks, though they began in the time that it covers."""
        starts = _starts(self._now.values())
        ends = [it.get("finished_at") for task in self._now.values() for it in task.get("attempts", ())]
        first, last = min(starts, default=NEVER), max([*starts, *filter(None, ends)], default=NEVER)
        gone = (task for name, task in self._before.items() if name not in self._now)
        return [task["name"] for task in gone if any(first <= it < last for it in _starts([task]))]

    def _renames(self, whole: bool) -> Iterator[tuple[str, str]]:
        def mark(task: TaskDocument) -> object:
            spans = [(it.get("started_at"), it.get("finished_at")) for it in task.get("attempts", ())]
            return spans[0] if spans else tuple(sorted(task.get("after", ())))

        gone = {mark(task): name for name, task in self._before.items() if name not in self._now}
        new = [task for name, task in self._now.items() if name not in self._before] if gone else []
        alike = {old: task["name"] for task in new if (old := gone.pop(mark(task), None))}
        yield from alike.items()
        if whole and new and self._before.keys() & self._now.keys():  # its times may have been corrected too
            taken = set(alike.values())
            lost = _spans(self._before[it] for it in self.left_out() if it not in alike)
            found = _spans(task for task in new if task["name"] not in taken)
            while lost and found:
                if lost[-1][0] < found[-1][1] and found[-1][0] < lost[-1][1]:
                    yield lost.pop()[2], found.pop()[2]
                else:
                    max(lost, found, key=lambda it: it[-1]).pop()

    def _of_task(self, before: TaskDocument, now: TaskDocument) -> str | None:
        known, given = before["attempts"], _with_outcomes(now) if self.restates else now.get("attempts", [])
        pairs = matched(known, given, agree if self.restates else ids_agree)
        listed = {position for position, _ in pairs}
        unlisted = [it for position, it in enumerate(known) if position not in listed]
        new = [it for position, it in pairs if position is None]
        if unlisted and new and (pair := next(self._clashes(unlisted, new), None)):
            return f"the stored attempt {self._told(pair[0])}, but the file's {self._told(pair[1])}"
        success = next((it for it in unlisted if it.get("outcome") in SUCCESSES), None)
        if self.restates and success and not given and now.get("state") in ("cancelled", "skipped"):
            return f"the stored attempt {self._told(success)}, but the file has it as {now['state']}"
        return None

    def _clashes(
        self, unlisted: list[AttemptDocument], new: list[AttemptDocument]
    ) -> Iterator[tuple[AttemptDocument, AttemptDocument]]:
        """Pairs of a stored attempt that the file lacks, and a new one that cannot stand beside it."""
        yield from ((unlisted[at], it) for at, it in matched(unlisted, new, ids_agree) if at is not None)
        timed = sorted((it for it in unlisted if "started_at" in it), key=lambda it: it["started_at"])
        last_to_end = list(accumulate(timed, self._later))
        by_clock = {_on_the_clock(it, self._zones[0]): it for it in timed}
        by_shape = {shape: it for it in timed if (shape := _shape(it))} if len(new) == len(unlisted) else {}
        success = next((it for it in unlisted[::-1] if it.get("outcome") in SUCCESSES), None)
        for attempt in new:
            rivals = []
            if start := attempt.get("started_at"):
                end = attempt.get("finished_at", start)
                earlier = bisect_left(timed, end, key=lambda it: it["started_at"])
                if earlier and self._end(last_to_end[earlier - 1]) > start:
                    rivals.append(last_to_end[earlier - 1])
                if self._zones[0] != self._zones[1]:
                    rivals += filter(None, [by_clock.get(_on_the_clock(attempt, self._zones[1]))])
            if self.restates and success and not _leads_up_to(attempt, success):
                rivals.append(success)
            if self.restates and timed and attempt.get("outcome") in SUCCESSES:
                rivals += [it for it in timed[-1:] if not _leads_up_to(it, attempt)]
            if self.restates and (moved := by_shape.get(_shape(attempt))):
                rivals.append(moved)
            # Two ids say that there were two attempts.
            yield from ((it, attempt) for it in rivals if ids_agree(it, attempt))

    def _later(self, one: AttemptDocument, other: AttemptDocument) -> AttemptDocument:
        return max(one, other, key=self._end)

    def _end(self, attempt: AttemptDocument) -> datetime:
        is_open = self.restates and "outcome" not in attempt
        return attempt.get("finished_at", NEVER if is_open else attempt["started_at"])

    def _told(self, attempt: AttemptDocument) -> str:
        start, end = (
            it and it.astimezone(self._zones[1])
            for it in (attempt.get("started_at"), attempt.get("finished_at"))
        )
        ending = ENDINGS.get(attempt.get("outcome"), f"was {attempt.get('outcome')}")
        if start and end:
            span = f"ran from {clock(start)} to {clock(end).removeprefix(f'{start.date()} ')} {end:%Z}"
        else:
            span = next(
                (f"{verb} at {clock(it)} {it:%Z}" for verb, it in (("began", start), ("ended", end)) if it),
                "",
            )
        return " and ".join(filter(None, [span, ending])) or "has no times"


def clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").removesuffix(".")


def _on_the_clock(attempt: AttemptDocument, zone: ZoneInfo) -> datetime:
    return attempt["started_at"].astimezone(zone).replace(tzinfo=None)


def _shape(attempt: AttemptDocument) -> object:
    """What stays the same when an attempt is moved. Timeouts are all of one length anyway."""
    start, end = attempt.get("started_at"), attempt.get("finished_at")
    return start and end and attempt.get("outcome") != "timeout" and (end - start, attempt.get("outcome"))


def _spans(tasks: Iterable[TaskDocument]) -> list[tuple[datetime, datetime, str]]:
    """Of their first attempts, in order."""
    firsts = ((task["name"], it) for task in tasks for it in task.get("attempts", ())[:1])
    return sorted(
        (it["started_at"], it.get("finished_at", NEVER), name) for name, it in firsts if "started_at" in it
    )


def _first_to_start(tasks: dict[str, TaskDocument]) -> str | None:
    return next((name for _, _, name in _spans(tasks.values())), None)


def _starts(tasks: Iterable[TaskDocument]) -> list[datetime]:
    return [it["started_at"] for task in tasks for it in task.get("attempts", ()) if "started_at" in it]


def _leads_up_to(attempt: AttemptDocument, success: AttemptDocument) -> bool:
    """An export that was made before the last try knows only the earlier ones."""
    moment = attempt.get("finished_at") or attempt.get("started_at")
    return attempt.get("outcome") not in SUCCESSES and (moment or NEVER) <= success.get("started_at", NEVER)


def _with_outcomes(task: TaskDocument) -> list[AttemptDocument]:
    """As they would be stored for a new run."""
    attempts = [it.copy() for it in task.get("attempts", ())]
    settle_outcomes(attempts, task.get("state"))
    return attempts
