"""The parts of a diagnosis that lie in other runs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from analytics.links.chain import Chain, Member, UsualTimes
from analytics.links.full_path import FullPath
from analytics.links.needs import Blocker, Needs, innermost, open_ties
from monitor.analysis.critical import Link, describe
from monitor.analysis.precedence import Node
from monitor.lib.wording import Sentence, duration, listing

NOTABLE_SHARE, NOTABLE_RATIO, NOTABLE_SECONDS = 0.1, 1.25, 1  # of the path, and of the usual time
UNUSUAL_WAIT = 0.25  # of the path
USUAL_WAITS = ("handover", "sensor")
UNEXPLAINED: Sentence = ["no reason that the data shows"]

Usuals = Mapping[tuple[Member, str], UsualTimes]


class Excess(NamedTuple):
    """Time that a step of the path lost."""

    seconds: float
    member: Member
    task: str
    text: Sentence
    ended: float  # on the path
    is_a_failure: bool = False


class Across(NamedTuple):
    cause: Sentence  # for the first sentence. It is empty if the run's own diagnosis has that
    opening: str  # what follows the run's state there
    sentences: list[Sentence]
    blocker: Blocker | None = None
    excess: Excess | None = None

    @property
    def is_overdue(self) -> bool:
        """The cause is a run that should have started."""
        return bool(self.excess and self.excess.member.overdue)


def tasks_on(path: FullPath) -> list[tuple[Member, str]]:
    """In a run whose order is unknown, any task may be."""
    unordered = [it for it in dict.fromkeys(path.members) if not it.run.dependencies_known]
    steps = [(it, link.step.counted.task.name) for it, link in _steps(path)]
    return list(
        dict.fromkeys(
            [
                *steps,
                *_running_above(path.chain),
                *((it, name) for it in unordered for name in it.graph.of_task),
            ]
        )
    )


def across_runs(chain: Chain, path: FullPath | None, usual: Usuals, usual_length: float) -> Across:
    """`usual_length` is of the whole chain, so that a trifle does not stand out while little has run."""
    root = chain.root
    notes: list[Sentence] = [[it] for it in _notes(chain, path)]
    if root.run.details["state"] != "finished":
        needs = Needs(chain).of_tasks(root, root.run.tasks)
        blockers = needs.blockers()
        if blockers and blockers[0].member is root:
            notes[:0] = [["Also in its way: ", *it.told, "."] for it in blockers if it.member is not root][:1]
        elif blockers:
            first = blockers[0]
            said: list[Sentence] = [[first.title, f" said: “{first.message}”"]] if first.message else []
            others = [it.title for it in blockers[1:] if it.member is not root]
            more: list[Sentence] = [["Also in its way: ", *listing(others), "."]] if others else []
            is_own = first.outermost.member is root
            whose = [] if is_own else [first.whose]
            opening = ", and blocked" if root.run.active and not is_own else ""
            return Across(first.told, opening, [*said, *filter(None, whose), *more, *notes], first)
        elif absent := needs.most_overdue():
            since = f"{absent.scenario} should have started {duration(absent.overdue)} ago, and has not"
            excess = Excess(absent.overdue, absent, "", [since], root.run.duration)
            return Across([since], "", [*filter(None, [Blocker(absent, "").whose]), *notes], excess=excess)
    if path is None or not path.crosses:
        return Across([], "", notes)
    worst, route = _worst(path, usual, usual_length), _route(path)
    if worst:
        began_later = worst.ended + path.offset <= 0 and bool(path.graph.triggers(root))
        return Across(worst.text, ", after a late start" * began_later, [route, *notes], excess=worst)
    if not any(it.name and link.step.end + path.offset > 0 for it, link in _steps(path)):
        return Across([], "", [route, *notes])
    return Across(_as_usual(path), "", [route, *notes])


def _running_above(chain: Chain) -> list[tuple[Member, str]]:
    """The tasks of other runs that it waits for now, but for those that only wait themselves."""
    needs = Needs(chain).of_tasks(chain.root, chain.root.run.tasks if chain.root.run.active else ())
    return [
        (member, name)
        for member, names in needs.tasks.items()
        for name in sorted(names)
        if member.name
        and member.run.tasks[name].state == "running"
        and name in member.graph.of_task
        and not open_ties(chain, member, name)
        and not any(it.run.active for it in chain.contained(member, name))
    ]


def _steps(path: FullPath) -> Iterator[tuple[Member, Link]]:
    return zip(path.members, path.links, strict=True)


def _notes(chain: Chain, path: FullPath | None) -> Iterator[str]:
    yield from chain.notes
    if path and path.graph.has_a_cycle:
        yield "Its links form a cycle, so one of them is ignored."
    for member in dict.fromkeys(path.members if path else ()):
        if member.name and not member.run.dependencies_known:
            yield f"The source of {member.scenario} does not say which task waits for which."
    for member in chain.members.values():
        if member.name and member.stored.row.stale and not chain.at:
            yield f"The source of {member.stored.row} has gone silent, so that run may have moved on."


def _route(path: FullPath) -> Sentence:
    names = [path.first.scenario, *(it.scenario for it in path.members)]
    runs = list(dict.fromkeys(names))
    through = "Its path runs through " + " → ".join(runs if len(runs) <= 8 else [*runs[:4], "…", *runs[-3:]])
    expected = [it.scenario for it in path.chain.members.values() if it.name and not it.has_started]
    return [through, ".", *([" Yet to start: ", *listing(expected[::-1]), "."] if expected else [])]


def _as_usual(path: FullPath) -> Sentence:
    if running := _running_above(path.chain):
        return ["it is waiting for ", *listing([member.title(name) for member, name in running])]
    longest, began = max(path.links, key=lambda it: it.step.work).step, -path.offset
    elsewhere = sum(
        max(link.step.end - max(link.step.ready, began), 0) for it, link in _steps(path) if it.name
    )
    return [
        f"linked runs took {duration(elsewhere)} of its path; the longest task on it, ",
        longest.task.title,
        f", took {duration(longest.work)}",
    ]


def _is_running(link: Link) -> bool:
    return bool(link.step.counted.attempt and link.step.counted.attempt.running)


def _worst(path: FullPath, usual: Usuals, usual_length: float) -> Excess | None:
    least = max(NOTABLE_SHARE * max(path.length, usual_length), NOTABLE_SECONDS)
    found = [it for it in _excesses(path, usual) if it.seconds >= least]
    worst = max(found, key=lambda it: it.seconds, default=None)
    # A task that contains a run is slow because of what is slow inside it.
    while worst and not worst.is_a_failure and worst.task:
        inner = path.chain.contained(worst.member, worst.task)
        inside = [it for it in found if it.member in inner and 2 * it.seconds >= worst.seconds]
        if not inside:
            return _with_longest_inside(worst, path, inner, usual)
        worst = max(inside, key=lambda it: it.seconds)
    return worst


def _with_longest_inside(excess: Excess, path: FullPath, inner: list[Member], usual: Usuals) -> Excess:
    """For a contained run that has no history to be held against."""
    new = [
        (it, link)
        for it, link in _steps(path)
        if it in inner
        and (it, link.step.counted.task.name) not in usual
        and 2 * link.step.work >= excess.seconds
    ]
    if not new:
        return excess
    member, link = max(new, key=lambda it: it[1].step.work)
    took = f" {'has run for' if _is_running(link) else 'took'} {duration(link.step.work)}, and so "
    text = [link.step.task.title, took, *excess.text]
    return excess._replace(member=member, task=link.step.counted.task.name, text=text)


def _excesses(path: FullPath, usual: Usuals) -> Iterator[Excess]:
    first, planned = path.first, path.first.run.details.get("planned_at")
    for member in dict.fromkeys([first, *path.members]):
        yield from _repaired(member, path)
    if first.name and not first.repairs and planned and (late := -first.run.offset(planned)) > 0:
        yield Excess(late, first, "", [f"{first.scenario} started {duration(late)} later than planned"], 0)
    for member, name in _running_above(path.chain):  # any of them may be the one that ends last
        yield from _slower(member, member.graph.of_task[name][-1], usual.get((member, name)), path.length)
    for member, link in _steps(path):
        step, (_, own) = link.step, path.graph.place[link.step.counted]
        name, title = step.counted.task.name, step.task.title
        if step.retry:
            yield Excess(step.retry, member, name, _retried(path.chain, member, link), step.work_start, True)
        typical = usual.get((member, name))
        # A wait that the task has every time is no cause. Without a history, only a very long one is.
        began = step.start + path.offset - path.chain.shift(member)
        more = began - typical.start if typical else step.wait - UNUSUAL_WAIT * path.length
        for reason in link.reasons if member.run.dependencies_known else ():
            if reason.kind not in USUAL_WAITS and not (member.repairs and reason.kind == "startup"):
                why = describe(path.chain.as_one, reason) if reason.kind != "unexplained" else UNEXPLAINED
                text: Sentence = [title, f" waited {duration(reason.seconds)} for ", *why]
                is_for_its_run = reason.kind == "startup" and bool(reason.subject)
                yield Excess(
                    reason.seconds if is_for_its_run else min(reason.seconds, more),
                    member,
                    "",
                    text,
                    step.start,
                )
        if own and step.work and (not path.graph.is_cut(member, own) or path.chain.contained(member, name)):
            earlier = () if member.run.dependencies_known else member.graph.nodes
            for node in own, *(it for it in earlier if it.end <= own.start):
                yield from _slower(member, node, usual.get((member, node.task.name)), step.end)


def _repaired(member: Member, path: FullPath) -> Iterator[Excess]:
    if member.repairs and (lost := (member.run.origin - member.repairs.row.listed_at).total_seconds()) > 0:
        tasks = member.repairs.document["tasks"]
        failed = [it["name"] for it in tasks if it["state"] == "error" and it["name"] in member.run.tasks]
        what = member.title(failed[0]) if failed else member.scenario
        verb = "was cancelled" if member.repairs.row.state == "cancelled" else "failed"
        text: Sentence = [what, f" {verb}, and lost {duration(lost)} until a new run was started by hand"]
        yield Excess(lost, member, "", text, path.chain.shift(member) - path.offset, True)


def _slower(member: Member, node: Node, usual: UsualTimes | None, ended: float) -> Iterator[Excess]:
    took, verb = node.end - node.start, "has run for" if node.attempt and node.attempt.running else "took"
    if usual is not None and took >= NOTABLE_RATIO * usual.work:
        text = f" {verb} {duration(took)}, against a usual {duration(usual.work)}"
        yield Excess(took - usual.work, member, node.task.name, [member.title(node.task.name), text], ended)


def _retried(chain: Chain, member: Member, link: Link) -> Sentence:
    step, name = link.step, link.step.counted.task.name
    lost = f"lost {duration(step.retry)}"
    failed = [at for at, it in enumerate(step.task.attempts) if it.failed]
    if not failed:
        return [step.task.title, f" {lost} by being run again"]
    until = "someone resolved it" if step.task.state == "resolved" else "it was run again"
    inner = innermost(chain, member, name, failed[-1])
    if inner.container:
        return [inner.title, " failed, and ", step.task.title, f" {lost} until {until}"]
    return [step.task.title, f" failed, and {lost} until {until}"]
