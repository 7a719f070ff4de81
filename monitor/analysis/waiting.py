"""Says what a task that is not done is waiting for."""

from monitor.analysis.blockers import blockage_of, is_stuck
from monitor.analysis.critical import describe
from monitor.analysis.precedence import Precedence
from monitor.analysis.reasons import WaitSplitter
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Task
from monitor.analysis.traits import Traits
from monitor.lib.wording import Sentence, duration, listing

BLOCKING = {"error": "failed", "cancelled": "was cancelled", "held": "is held"}


def waiting_for(graph: Precedence, task: Task, ready: bool, backing_off: bool, traits: Traits) -> Sentence:
    """Names what is behind the readiness function's verdict. Empty for a task that runs or is done."""
    run = graph.run
    if task.state == "held":
        return ["It is held, until someone releases it."]
    if task.state not in ("waiting", "error"):
        return []
    if task.state == "error" and is_stuck(run, task):
        return ["It will not be tried again, so it needs a person."]
    if backing_off and run.active:
        return ["It waits for its next try."]

    blockage = blockage_of(run, task)
    if blockers := blockage.blockers:
        state = BLOCKING[blockers[0].state] if len(blockers) == 1 else "need a person"
        return ["It is blocked by ", *listing([blocker.title for blocker in blockers]), f", which {state}."]
    if not run.active:
        return ["The run ended before it could start."]
    if blockage.open_parents:
        return ["It waits for ", *listing([parent.title for parent in blockage.open_parents]), " to finish."]
    if not ready:
        return ["It has no try left, so it needs a person."]
    if task.state == "error":
        return ["It waits for its next try."]
    if not run.dependencies_known:
        return ["The source does not say what it waits for."]
    if run.details["state"] == "waiting":
        return ["It waits for the run to start."]
    return _ready(graph, task, traits)


def slot_for(scheduled: list[Task], traits: Traits) -> str:
    """The source says that they wait for a slot. Which limit it was shows only once they have one."""
    pools = sorted({it.details.get("connection", "") for it in scheduled} - {"", traits.default_pool})
    return f"a slot of the pool {' or '.join(pools[:3])}" if pools else f"a slot under {traits.name}'s limits"


def _ready(graph: Precedence, task: Task, traits: Traits) -> Sentence:
    run = graph.run
    since = max([graph.ready_since(task), *(node.end for node in graph.of_task.get(task.name, ()))])
    ready = f"It has been ready for {duration(run.duration - since)}"
    reasons = WaitSplitter(Scheduling(graph)).split(task, None, since, run.duration)
    if not reasons or reasons[0].kind in ("unexplained", "handover", "startup"):
        if task.details.get("source_state") == "scheduled":
            return [ready, f", waiting for {slot_for([task], traits)}."]
        return [ready, ", and its scheduler has not started it."]
    inferred = " (inferred from what ran meanwhile)" if reasons[0].inferred else ""
    return [ready, ", waiting for ", *describe(run, reasons[0]), f"{inferred}."]
