"""What the shape of a run's parallelism curve says: plateau, tail, trough and overload."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from analytics.history.overload import LoadCurve
from monitor.analysis.critical import longest
from monitor.analysis.limits import WHOLE, Part
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot, Span, timed_attempts
from monitor.analysis.spans import common, joined, total, without
from monitor.lib.wording import Sentence, count, duration

PLATEAU_SHARE, TAIL_SHARE, TROUGH_SHARE, OVERLOAD_SHARE = 0.15, 0.2, 0.1, 0.1
BLIP_SHARE = 0.02  # a wait this short does not end a tail
LOW, HIGH = 0.25, 0.5  # of the peak
SMALLEST_PEAK = 3


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Literal["plateau", "tail", "trough", "overload"]
    spans: list[Span]
    text: Sentence
    part: Part = WHOLE  # whose curve it is about


def findings(scheduling: Scheduling, load: LoadCurve) -> list[Finding]:
    if not scheduling.run.duration:
        return []
    overload = _overload(scheduling, load)
    found = _plateaus(scheduling, _plateau_advice(load, bool(overload))) + overload
    if scheduling.running.peak >= SMALLEST_PEAK:
        ceiling = max(scheduling.running.peak * LOW, 1)
        low = scheduling.running.where(lambda running: running <= ceiling, 0, scheduling.run.duration)
        found += _tail(scheduling, low, int(ceiling)) + _troughs(scheduling, low, int(ceiling))
    return sorted(found, key=lambda finding: finding.spans[0])


def load_note(load: LoadCurve) -> str:
    """What the history says of overload, whether or not this run had it."""
    if load.best is None:
        return (
            "The history cannot tell whether tasks slow each other down:"
            " that takes the same tasks at different concurrencies, in three runs or more of each."
        )
    if load.overloaded:
        return (
            f"In this scenario's history, the most work gets done with {load.best.concurrency:.0f} at a time."
        )
    return (
        f"This scenario's history shows no overload from {load.levels[0].concurrency:.0f}"
        f" to {load.levels[-1].concurrency:.0f} tasks at a time."
    )


def _overload(scheduling: Scheduling, load: LoadCurve) -> list[Finding]:
    if load.best is None or not load.overloaded:
        return []
    whole, too_many = scheduling.run.duration, round(load.overloaded[0].concurrency)
    spans = scheduling.running.where(lambda running: running >= too_many, 0, whole)
    if total(spans) < OVERLOAD_SHARE * whole:
        return []
    area_until = scheduling.running.integral()
    mostly = sum(area_until(end) - area_until(start) for start, end in spans) / total(spans)
    level = min(load.overloaded, key=lambda level: abs(level.concurrency - mostly))
    best = f"{load.best.concurrency:.0f}"
    text = (
        f"For {duration(total(spans))} ({total(spans) / whole:.0%} of the run), {too_many} or more tasks ran"
        " at once. In this scenario's history, the same tasks take"
        f" {level.slowdown / load.best.slowdown:.1f} times as long at {level.concurrency:.0f} as at {best},"
        f" so {1 - level.throughput:.0%} less gets done in a minute. Lower the limit to {best}."
    )
    return [Finding("overload", spans, [text])]


def _plateau_advice(load: LoadCurve, overloaded: bool) -> str:
    if overloaded:
        return "Do not raise it: these tasks already slow each other down."
    if load.best and load.overloaded:
        return f"Raise it only while at most {load.best.concurrency:.0f} tasks run in all: more did worse."
    return "Raise it, unless tasks slow each other down."


def _plateaus(scheduling: Scheduling, advice: str) -> list[Finding]:
    whole, plateaus = scheduling.run.duration, []
    for limit in scheduling.limits:
        waiting = scheduling.waiting(limit.part)
        if spans := common(limit.nearly_full(0, whole), waiting.where(bool, 0, whole)):
            text = (
                f"For {duration(total(spans))} ({total(spans) / whole:.0%} of the run), ready tasks"
                f" waited for {limit}, up to {waiting.peak:,.0f} at once. {advice}"
            )
            plateaus.append(Finding("plateau", spans, [text], limit.part))
    if total(joined(span for plateau in plateaus for span in plateau.spans)) < PLATEAU_SHARE * whole:
        return []
    large = [plateau for plateau in plateaus if total(plateau.spans) >= PLATEAU_SHARE * whole]
    return large or [max(plateaus, key=lambda plateau: total(plateau.spans))]


def _tail(scheduling: Scheduling, low: list[Span], ceiling: int) -> list[Finding]:
    run = scheduling.run
    waiting = scheduling.waiting().where(bool, 0, run.duration)
    calm = without(low, [span for span in waiting if total([span]) > BLIP_SHARE * run.duration])
    if run.active or not calm or calm[-1][1] < run.duration or total(calm[-1:]) < TAIL_SHARE * run.duration:
        return []
    tasks = _time_within(run, calm[-1])
    if not tasks:
        return []
    length = total(calm[-1:])
    text = f"The last {duration(length)} ({length / run.duration:.0%}) ran {_at_most(ceiling)}: "
    advice = f". More capacity will not help; shorten or split {'it' if len(tasks) == 1 else 'them'}."
    failed = [(start, end) for start, end, _, it in timed_attempts(run.tasks.values()) if it.failed]
    worked = joined((start, end) for start, end, _, it in timed_attempts(run.tasks.values()) if not it.failed)
    if common(calm[-1:], joined(failed)) and total(common(calm[-1:], worked)) < length / 2:
        advice = ". More capacity will not help; most of that went on failed attempts and their pauses."
    return [Finding("tail", calm[-1:], [text, *longest(run, tasks), advice])]


def _troughs(scheduling: Scheduling, low: list[Span], ceiling: int) -> list[Finding]:
    run, troughs = scheduling.run, []
    floor = scheduling.running.peak * HIGH
    high = scheduling.running.where(lambda running: running >= floor, 0, run.duration)
    for start, end in low:
        if end - start >= TROUGH_SHARE * run.duration and high[0][1] <= start and end <= high[-1][0]:
            length = f"For {duration(end - start)} in the middle"
            if tasks := _time_within(run, (start, end)):
                text: Sentence = [f"{length} it ran {_at_most(ceiling)}, while the rest waited for "]
                text += [*longest(run, _ended_by(run, tasks, end)), "."]
            else:
                text = [f"{length}, nothing ran."]
            troughs.append(Finding("trough", [(start, end)], text))
    return troughs


def _at_most(ceiling: int) -> str:
    return f"at most {'one task' if ceiling == 1 else count(ceiling, 'task')} at a time"


def _time_within(run: Snapshot, span: Span) -> Counter[str]:
    """How long each task ran in the span, in microseconds."""
    tasks: Counter[str] = Counter()
    for start, end, task, _ in timed_attempts(run.tasks.values()):
        if start < span[1] and end > span[0]:
            tasks[task.name] += round((min(end, span[1]) - max(start, span[0])) * 1e6)
    return tasks


def _ended_by(run: Snapshot, tasks: Counter[str], end: float) -> Counter[str]:
    """A task that runs on past the trough held nothing back."""
    ended = {name for name in tasks if any((attempt.end or 0) <= end for attempt in run.tasks[name].attempts)}
    return Counter({name: tasks[name] for name in ended}) or tasks
