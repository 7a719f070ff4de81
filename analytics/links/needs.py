"""What a run still needs of the runs above it, and what stands in the way of that."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from analytics.forecast.plan import needs_a_person
from analytics.links.chain import Chain, Member, Tie
from monitor.analysis.blockers import blocked_tasks, minds_failures, tolerated, undelivered
from monitor.documents.states import COMPLETED
from monitor.lib.wording import Sentence, TaskName, excerpt, listing


class Blocker(NamedTuple):
    member: Member
    task: str  # empty if its run has ended with no task to blame
    container: "Blocker | None" = None

    @property
    def outermost(self) -> "Blocker":
        """What has to be run again."""
        return self.container.outermost if self.container else self

    @property
    def cause(self) -> str:
        """The same for all that it blocks."""
        member = self.outermost.member
        return f"run {member.id}" if member.id else f"absent {member.stored.row.scenario_id}"

    @property
    def owners(self) -> list[str]:
        return self.member.owners or (self.container.owners if self.container else [])

    @property
    def title(self) -> TaskName | str:
        return self.member.title(self.task) if self.task else self.member.scenario

    @property
    def told(self) -> Sentence:
        if self.member.withheld:
            return [f"{self.member.scenario} {self.member.withheld}"]
        state = self.member.run.tasks[self.task].state if self.task else self.member.run.details["state"]
        verbs = {
            "held": "is held",
            "cancelled": "was cancelled",
            "error": "failed",
            "skipped": "was skipped",
            "finished": "ended without it",
        }
        inside: Sentence = [", inside ", self.outermost.title] if self.container else []
        return [self.title, f" {verbs.get(state, 'cannot start')}", *inside]

    @property
    def whose(self) -> Sentence:
        owners = self.owners
        return [f"Its owner{'s are' if len(owners) > 1 else ' is'} ", *listing(owners), "."] if owners else []

    @property
    def message(self) -> str:
        attempts = self.member.run.tasks[self.task].attempts if self.task else []
        return excerpt(attempts[-1].message) if attempts and attempts[-1].failed else ""


class Needs:
    """All unfinished tasks that some tasks of the chain depend on, themselves included."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.tasks: dict[Member, dict[str, None]] = {}
        self._lost: dict[Member, set[str]] = {}

    def of_tasks(self, member: Member, names: Iterable[str]) -> "Needs":
        pending = [(member, name) for name in names]
        while pending:
            member, name = pending.pop()
            if self._is_open(member, name) and name not in self.tasks.get(member, ()):
                if member not in self.tasks:
                    pending += (it for tie in open_ties(self.chain, member, "") for it in self._targets(tie))
                self.tasks.setdefault(member, {})[name] = None
                pending += self._before(member, name)
        return self

    def of_ties(self, ties: Iterable[Tie]) -> "Needs":
        for tie in ties:
            for member, name in self._targets(tie):
                self.of_tasks(member, [name])
        return self

    def blockers(self) -> list[Blocker]:
        """The first causes. A task that failed in waiting for another that is blocked is not one."""
        found = []
        for member, names in reversed(self.tasks.items()):
            container = self.chain.container_of(member)
            if container and container.task in self.tasks.get(self.chain.members[container.below], ()):
                continue  # whether that matters is for its task to say
            stuck = [it for it in names if needs_a_person(member.run, member.run.tasks[it])]
            found += [innermost(self.chain, member, it) for it in sorted(stuck)]
            found += [Blocker(member, "")] * bool(member.withheld)
            found += _skipped_triggers(self.chain, member)
            if not (stuck or member.run.active):
                failed = [name for name, it in member.run.tasks.items() if it.state == "error"]
                found.append(innermost(self.chain, member, failed[0]) if failed else Blocker(member, ""))
        is_waiting = {it: any(open_ties(self.chain, *it.outermost[:2])) for it in found if it.task}
        return sorted(found, key=lambda it: (is_waiting.get(it, False), bool(it.outermost.member.name)))

    def most_overdue(self) -> Member | None:
        return max((it for it in self.tasks if it.overdue), key=lambda it: it.overdue, default=None)

    def _is_open(self, member: Member, name: str) -> bool:
        return member.run.tasks[name].state not in COMPLETED or name in self._lost_in(member)

    def _lost_in(self, member: Member) -> set[str]:
        if member not in self._lost:
            run = member.run
            self._lost[member] = (
                undelivered(run) | blocked_tasks(run)
                if member.stored.row.troubled or self.chain.at
                else set()
            )
        return self._lost[member]

    def _before(self, member: Member, name: str) -> Iterator[tuple[Member, str]]:
        task = member.run.tasks[name]
        for parent in () if task.state == "running" else task.parents:
            if minds_failures(task) or parent not in self._lost_in(member):
                yield member, parent
        for tie in open_ties(self.chain, member, name):
            yield from self._targets(tie)
        for inner in self.chain.contained(member, name):
            yield from ((inner, it) for it in inner.run.tasks)

    def _targets(self, tie: Tie) -> list[tuple[Member, str]]:
        member = self.chain.members[tie.above]
        if tie.above_task:
            return [(member, it) for it in member.awaited(tie.above_task)]
        spared = member.run.tasks if member.run.details["state"] == "finished" else tolerated(member.run)
        return [(member, it) for it in member.run.tasks if it not in spared]


def open_ties(chain: Chain, member: Member, task: str) -> list[Tie]:
    """Those that an unfinished task, or else the run's start, may still be waiting for."""
    ties = [it for it in chain.ties_into(member) if it.task == task and it.kind != "inside"]
    if not task:
        return [] if member.has_started else ties
    own = member.run.tasks[task]
    if not own.attempts or own.details.get("sensor"):
        return ties
    # Any other task that is running is past its wait, unless that is for a run which it started.
    return [it for it in ties if not it.is_inferred and (own.state != "running" or chain.has_started_it(it))]


def is_skipped(chain: Chain, tie: Tie) -> bool:
    target = chain.members[tie.above].run.tasks.get(tie.above_task)
    return target is not None and target.state == "skipped"


def _skipped_triggers(chain: Chain, member: Member) -> list[Blocker]:
    """A skipped task sends no event. But one trigger of several may be enough."""
    ties = [] if member.id else [it for it in open_ties(chain, member, "") if it.kind == "trigger"]
    are_skipped = all(is_skipped(chain, it) for it in ties)
    return [Blocker(chain.members[it.above], it.above_task) for it in ties if are_skipped]


def innermost(chain: Chain, member: Member, task: str, attempt: int = -1) -> Blocker:
    """A failed task, or the one that failed first in a run inside it."""
    found, seen = Blocker(member, task), {member}
    while failed := [
        (inner.run.moment(it.attempts[-1].end or 0), name, inner)
        for inner in chain.contained(found.member, found.task, attempt)
        if inner not in seen
        for name, it in inner.run.tasks.items()
        if it.state == "error" and it.attempts
    ]:
        _, name, inner = min(failed, key=lambda it: it[:2])
        found, attempt = Blocker(inner, name, found), -1
        seen.add(inner)
    return found


def blocked_from_outside(chain: Chain) -> dict[str, Blocker]:
    """The unfinished tasks of the chain's own run that a task of another run keeps from ending."""
    root, found = chain.root, dict[str, Blocker]()
    for name in dict.fromkeys(it.task for it in chain.ties_into(root)):
        task = root.run.tasks.get(name)
        if task and task.state in COMPLETED:
            continue
        blockers = Needs(chain).of_ties(open_ties(chain, root, name)).blockers()
        blockers += [innermost(chain, root, name)] if task and needs_a_person(root.run, task) else []
        blockers += [] if name else _skipped_triggers(chain, root)
        if root.stored.row.dispatched:  # our dispatcher takes no skip for a success
            skipped = (it for it in open_ties(chain, root, name) if is_skipped(chain, it))
            blockers += [Blocker(chain.members[it.above], it.above_task) for it in skipped]
        if blockers and blockers[0].member is not root:
            names = [name] if task else [it.name for it in root.run.tasks.values() if not it.parents]
            found |= dict.fromkeys(names, blockers[0])
    return found
