"""The parts of a diagnosis that are not about time: what failed, what goes on, and what is not known."""

from monitor.analysis.blockers import Obstruction, blocked_tasks, is_stuck
from monitor.analysis.path import Step
from monitor.analysis.snapshot import Snapshot, Task, timed_attempts
from monitor.analysis.traits import Traits
from monitor.analysis.waiting import slot_for
from monitor.lib.wording import Sentence, count, excerpt, listing


def trouble(run: Snapshot) -> Sentence:
    """What needs a person comes before where the time went."""
    failed = [task for task in run.tasks.values() if task.state == "error"]
    held = [task for task in run.tasks.values() if task.state == "held" and run.active]
    if not failed:
        return [*names(held), " is held" if len(held) == 1 else " are held"] if held else []
    text: Sentence = [*names(sorted(failed, key=_first_start)), " failed"]
    if not any(is_stuck(run, task) for task in failed):
        text.append(", with a try left")
    elif run.active and (blocked := len(blocked_tasks(run))):
        text.append(f", which blocks {count(blocked, 'task')}")
    elif not run.active and (waiting := sum(task.state == "waiting" for task in run.tasks.values())):
        text.append(f", and {count(waiting, 'task')} did not run")
    return text


def last_words(run: Snapshot) -> list[Sentence]:
    """The message of the task that failed first."""
    failed = [task for task in run.tasks.values() if task.state == "error" and task.attempts]
    first = min(failed, key=_first_start, default=None)
    if first is None or not (message := excerpt(first.attempts[-1].message)):
        return []
    return [[first.title, f" said: “{message}”"]]


def failure_before_rerun(run: Snapshot, step: Step) -> Sentence:
    """The first failure between a task's success and its next try, as when a whole run is tried again."""
    succeeded = min((end for _, end, _, _ in timed_attempts([step.task])), default=step.work_start)
    failures = (
        it
        for it in timed_attempts(run.tasks.values())
        if it[3].failed and succeeded <= it[1] <= step.work_start
    )
    if not (first := min(failures, key=lambda it: it[1], default=None)):
        return []
    *_, task, attempt = first
    return [task.title, " failed" + (f" (“{said}”)" if (said := excerpt(attempt.message)) else "")]


def going_on(run: Snapshot, traits: Traits) -> list[Sentence]:
    if not run.active:
        return []
    scheduled = [task for task in run.tasks.values() if task.details.get("source_state") == "scheduled"]
    slot: Sentence = ["Waiting for ", slot_for(scheduled, traits), ": ", *names(scheduled), "."]
    slots = [slot] if scheduled else []
    if running := [task for task in run.tasks.values() if task.state == "running"]:
        return [["Still running: ", *names(sorted(running, key=_first_start)), "."], *slots]
    waiting = [task for task in run.tasks.values() if task.state == "waiting"]
    return slots or ([["Nothing is running. Not started: ", *names(waiting), "."]] if waiting else [])


def held_up(run: Snapshot, obstruction: Obstruction) -> Sentence:
    waiting = [run.tasks[name] for name in obstruction.tasks]
    return [*names(waiting), f" {'is' if len(waiting) == 1 else 'are'} waiting for {obstruction.subject}"]


def without_an_end(run: Snapshot) -> list[Task]:
    return [
        task
        for task in run.tasks.values()
        if any(it.end is None and it.start is not None for it in task.attempts)
    ]


def caveats(run: Snapshot) -> list[Sentence]:
    sentences: list[Sentence] = []
    if endless := without_an_end(run):
        sentences.append(["The source gives no end for ", *names(endless), ", so that work is not counted."])
    return [*sentences, [run.details["caveat"]]] if "caveat" in run.details else sentences


def names(tasks: list[Task]) -> Sentence:
    return listing([task.title for task in tasks])


def _first_start(task: Task) -> tuple[float, str]:
    return (task.attempts[-1].start or 0) if task.attempts else 0, task.name
