"""Says in a few sentences where a run's time went. The first one is the answer."""

from collections.abc import Sequence
from typing import NamedTuple

from analytics.explaining.across_runs import Across
from analytics.explaining.trouble import (
    caveats,
    failure_before_rerun,
    going_on,
    held_up,
    last_words,
    names,
    trouble,
    without_an_end,
)
from analytics.history.overload import Level
from analytics.links.full_path import FullPath
from monitor.analysis.blockers import Obstruction
from monitor.analysis.critical import CriticalPath, Link, describe, longest
from monitor.analysis.figures import Figures
from monitor.analysis.path import PathEnd, Step
from monitor.analysis.reasons import Reason
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot, timed_attempts
from monitor.analysis.traits import Traits
from monitor.lib.wording import Sentence, count, duration, part_of

LEADING_SHARE = 0.2  # of the run: such a cause goes into the first sentence
NOTABLE_SHARE = 0.05
MOST_REASONS, MOST_OBSTRUCTIONS = 5, 2
LATE_START = 60


class Cause(NamedTuple):
    seconds: float
    text: Sentence
    subject: str = ""  # a limit, and the tasks that filled it
    filled_by: Sentence = []
    is_sensing: bool = False

    def in_full(self) -> Sentence:
        return [*self.text, ", filled by ", *self.filled_by] if self.filled_by else self.text


class Diagnosis(NamedTuple):
    sentences: list[Sentence]
    guidance: Sentence | None  # the one of them that says what to tune


class Linked(NamedTuple):
    across: Across
    path: FullPath | None
    late: float  # seconds after its deadline


def diagnose(
    scheduling: Scheduling,
    path: CriticalPath | PathEnd,
    counted: Figures,
    traits: Traits,
    stale: bool,
    better: Level | None = None,
    obstructions: Sequence[Obstruction] = (),
    linked: Linked | None = None,
) -> Diagnosis:
    """`better` is the concurrency that does best, for a run that was overloaded."""
    run = scheduling.run
    waits = [held_up(run, it) for it in obstructions[:MOST_OBSTRUCTIONS]]
    cause, elsewhere = (linked.across.cause, linked.across.sentences) if linked else ([], [])
    if run.details["state"] == "waiting" and not counted.try_count:
        waits = [cause, *waits] if cause else waits
        why = [": ", *waits[0], "."] if waits else [f". It has {count(counted.task_count, 'task')}."]
        return Diagnosis([["This run has not started", *why], *map(_sentence, waits[1:]), *elsewhere], None)
    causes = _causes(scheduling, path, counted, traits)
    causes = [it for it in causes if not (cause and it.is_sensing)]
    leading = [it for it in causes if it.seconds >= LEADING_SHARE * run.duration][:2]
    notable = [it for it in causes[len(leading) :] if it.seconds >= NOTABLE_SHARE * run.duration]
    mostly_waiting = isinstance(path, CriticalPath) and path.work < path.length / 2 and leading
    work = [] if mostly_waiting or cause else _work(run, path)
    running = {task.name for task in run.tasks.values() if task.state == "running"}
    at_a_stand = waits and (obstructions[0].needs_a_person or running <= set(obstructions[0].tasks))
    if needs_a_person := trouble(run) or (waits.pop(0) if at_a_stand else []):
        # Tuning is beside the point until that is mended.
        clauses, advice = [needs_a_person, *_together(leading[:1])], []
        is_first = not trouble(run) or bool(linked and linked.across.blocker)
        clauses.insert(0 if is_first else 1, cause)
    else:
        clauses = [cause, *_together(leading), work, *(it.in_full() for it in notable[:2])]
        ran_its_course = not run.active and run.details["state"] != "cancelled"
        tuned = linked.path if linked and linked.path and cause else path
        advice = [_guidance(tuned)] if isinstance(tuned, CriticalPath) and ran_its_course else []
        if better:
            clauses.insert(
                bool(cause),
                [f"its tasks slowed each other down, at up to {scheduling.running.peak:.0f} at a time"],
            )
            advice = [[f"Lower the limit to {better.concurrency:.0f}: in its history, most gets done there."]]
    clauses = [clause for at, clause in enumerate(clauses) if clause and clause not in clauses[:at]]
    opening = _opening(run, stale)
    if linked and cause and clauses[0] is cause:
        opening = f"{duration(linked.late)} late" if linked.late else opening + linked.across.opening
    headline: Sentence = [opening, *([": ", *clauses[0]] if clauses else []), "."]
    no_path: list[Sentence] = (
        [["There is no critical path. ", *path.note]] if isinstance(path, PathEnd) else []
    )
    rest = map(_sentence, [*waits, *clauses[1:]])
    sentences = [
        headline,
        *last_words(run),
        *elsewhere,
        *going_on(run, traits),
        *rest,
        *advice,
        *no_path,
        *caveats(run),
    ]
    return Diagnosis(sentences, advice[0] if advice else None)


def _together(causes: list[Cause]) -> list[Sentence]:
    """Two causes share one sentence, which stays short by leaving the tasks in the way for the next."""
    if len(causes) < 2:
        return [cause.in_full() for cause in causes]
    first, second = causes
    rest = second.text
    if rest[0] == first.text[0] and all(str(it.text[1]).startswith(" waited ") for it in causes):
        rest = [str(rest[1]).removeprefix(" waited "), *rest[2:]]
    return [
        [*first.text, ", and ", *rest],
        *([it.subject, " was filled by ", *it.filled_by] for it in causes if it.filled_by),
    ]


def _opening(run: Snapshot, stale: bool) -> str:
    state, length = run.details["state"], duration(run.duration)
    if "started_at" not in run.details:
        return f"{'Failed' if state == 'error' else state.capitalize()}, with no times known"
    openings = {"finished": "Finished in", "error": "Failed after", "cancelled": "Cancelled after"}
    opening = f"{openings.get(state, 'Went silent after' if stale else 'Running for')} {length}"
    late = -run.offset(run.details.get("planned_at", run.origin))
    if late >= max(LATE_START, NOTABLE_SHARE * run.duration):
        return f"Started {duration(late)} later than planned, and {opening[0].lower()}{opening[1:]}"
    return opening


def _causes(
    scheduling: Scheduling, path: CriticalPath | PathEnd, counted: Figures, traits: Traits
) -> list[Cause]:
    """Time that went on something other than work. A limit that binds comes first, then the largest."""
    run = scheduling.run
    startup = scheduling.first_start if scheduling.graph.nodes else 0
    if isinstance(path, CriticalPath):  # what has a recorded reason is told with that
        startup = sum(reason.seconds for reason in path.reasons() if reason.kind == "startup")
    last_end = max((node.end for node in scheduling.graph.nodes), default=run.duration)
    causes = [Cause(startup, [f"{part_of(startup, run.duration)} went by before any task started"])]
    if (closing := run.duration - last_end) and not without_an_end(run):
        went_by = f"{part_of(closing, run.duration)} went by after the last task ended"
        causes.append(Cause(closing, [f"nothing has run for {duration(closing)}" if run.active else went_by]))
    if isinstance(path, PathEnd):
        return _largest_first(causes + _losses(run, counted, idle=last_end - startup - counted.busy_time))

    if path.retry:
        causes.append(Cause(path.retry, _retries(run, path)))
    reasons = [reason for reason in path.reasons() if reason.kind != "startup"]
    binding = [reason for reason in reasons if reason.kind == "limit"][: path.limit_bound]
    causes += [_wait(run, path, reason, traits) for reason in reasons[:MOST_REASONS] if reason not in binding]
    return [
        _wait(run, path, reason, traits)._replace(seconds=run.duration) for reason in binding
    ] + _largest_first(causes)


def _losses(run: Snapshot, counted: Figures, idle: float) -> list[Cause]:
    """What can be said without a path."""
    causes = [Cause(idle, [f"nothing ran for {part_of(idle, run.duration)}"])]
    if lost := sum(
        end - start for start, end, _, attempt in timed_attempts(run.tasks.values()) if attempt.failed
    ):
        share = lost / counted.processing_time
        text = f"failed attempts took {share:.0%} of the processing time ({duration(lost)})"
        causes.append(Cause(share * run.duration, [text]))
    return causes


def _largest_first(causes: list[Cause]) -> list[Cause]:
    return sorted((cause for cause in causes if cause.seconds > 1e-6), key=lambda cause: -cause.seconds)


def _wait(run: Snapshot, path: CriticalPath, reason: Reason, traits: Traits) -> Cause:
    def its_seconds(link: Link) -> float:
        return sum(r.seconds for r in link.reasons if (r.kind, r.subject) == (reason.kind, reason.subject))

    worst, length = max(path.links, key=its_seconds), duration(reason.seconds)
    if reason.kind == "handover":
        return Cause(reason.seconds, [f"hand-overs from task to task took {length} on the critical path"])
    waited: Sentence = [
        worst.step.task.title if duration(its_seconds(worst)) == length else "the critical path",
        f" waited {length} for ",
    ]
    if reason.kind == "sensor" and worst.step.task.details.get("sensor"):
        return Cause(reason.seconds, _sensing(worst.step), is_sensing=True)
    if reason.kind == "unexplained":
        return Cause(reason.seconds, [*waited, traits.unexplained_wait])
    if reason.kind == "limit" and reason.holders:
        subject = reason.subject or "a limit"
        return Cause(
            reason.seconds, [*waited, subject], subject, longest(run, reason.holders, reason.unlisted)
        )
    return Cause(reason.seconds, [*waited, *describe(run, reason)], is_sensing=reason.kind == "sensor")


def _retries(run: Snapshot, path: CriticalPath) -> Sentence:
    retried = sorted((link.step for link in path.links if link.step.retry), key=lambda step: -step.retry)
    text: Sentence = [*names([step.task for step in retried]), f" lost {duration(path.retry)} "]
    causes = {step.retry_cause for step in retried}
    if causes == {"resolving"}:
        return [*text, "until someone resolved " + ("it" if len(retried) == 1 else "them")]
    if causes == {"rerun"}:
        return [*text, "by being run again after ", *(failure_before_rerun(run, retried[0]) or ["a success"])]
    return [*text, "to earlier attempts and the pauses after them"]


def _work(run: Snapshot, path: CriticalPath | PathEnd) -> Sentence:
    if isinstance(path, PathEnd):
        attempts = [(start - end, task.name) for start, end, task, _ in timed_attempts(run.tasks.values())]
        if not attempts:
            return []
        length, name = min(attempts)
        return ["the longest task, ", run.tasks[name].title, f", took {duration(-length)}"]
    if not path.work:
        return []
    most = max((link.step for link in path.links), key=lambda step: step.work)
    if most.task.details.get("sensor"):
        return _sensing(most)
    if len(path.links) == 1:
        return [most.task.title, f" worked for {duration(most.work)}"]
    chain = f"a chain of {len(path.links):,} tasks worked for {duration(path.work)}; the longest, "
    return [chain, most.task.title, f", took {duration(most.work)}"]


def _sensing(step: Step) -> Sentence:
    return ["the sensor ", step.task.title, f" waited {duration(step.wait + step.work)} for what it watches"]


def _guidance(path: CriticalPath) -> Sentence:
    if path.limit_bound:
        return [
            "Gain and slack ignore limits, so they are no guide here:"
            " raise the limit, or shorten the tasks that filled it."
        ]
    best = max(path.links, key=lambda link: link.gain)
    if best.gain < 0.01 * path.length or not best.gain:
        return ["Speeding up a single task gains next to nothing."]
    takes_over = best.gain < 0.95 * best.step.work
    sensor = best.step.task.details.get("sensor")
    return [
        "Getting what it watches to " if sensor else "Speeding up ",
        best.step.task.title,
        f"{' sooner' if sensor else ''} gains the most: up to {duration(best.gain)}",
        ", and then another chain takes over." if takes_over else ".",
    ]


def _sentence(clause: Sentence) -> Sentence:
    first = clause[0]
    return [first[0].upper() + first[1:] if isinstance(first, str) else first, *clause[1:], "."]
