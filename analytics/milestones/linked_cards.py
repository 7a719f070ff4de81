"""What a card says of the runs that its own depends on."""

from datetime import timedelta

from django.utils import timezone

from analytics.links.chain import Member
from analytics.links.needs import Blocker, Needs, open_ties
from analytics.milestones.card import Card, TaskRef, is_overrun, roughly
from analytics.milestones.upstream import Upstream
from monitor.documents.states import COMPLETED
from monitor.lib.wording import listing, plain

LATE_START = timedelta(minutes=1)


def name_blocker(card: Card, blocker: Blocker, overdue: bool) -> None:
    card.blocker = _ref(blocker.member, blocker.task) if blocker.task else None
    card.cause = blocker.cause
    if card.status != "missed":
        card.text = f"{'Past its deadline' if overdue else 'Needs a person'}: {plain(blocker.told)}"
    if blocker.whose and blocker.outermost.member.name:
        card.notes.insert(0, plain(blocker.whose))


def add_upstream(card: Card, upstream: Upstream, last_target: str) -> None:
    """Names the first unfinished task on the predicted path, wherever it is."""
    notes = []
    path = upstream.path_to(last_target)
    steps = zip(path.members, path.links, strict=True) if path else ()
    ahead = [(it, link.step) for it, link in steps if link.step.task.state not in COMPLETED]
    # A task that contains a run comes before it on the path, and only waits for it.
    while (
        len(ahead) > 1
        and path
        and ahead[1][0] in path.chain.contained(ahead[0][0], ahead[0][1].counted.task.name)
    ):
        del ahead[0]
    if ahead and ahead[0][0].name:
        member, name = upstream.chain.members[ahead[0][0].name], ahead[0][1].counted.task.name
        card.blocker, task = _ref(member, name), member.run.tasks[name]
        card.cause = f"run {member.id}" if member.id else ""
        ran = task.attempts[-1].seconds if task.state == "running" else 0
        usual = upstream.usual_work(member, name)
        if ran and usual is not None and is_overrun(ran, usual):
            notes.append(
                f"{member.title(name)} has run for {roughly(ran)}, against a usual {roughly(usual)}."
            )
    needed = Needs(upstream.chain).of_tasks(
        upstream.chain.root, {last_target} & upstream.chain.root.run.tasks.keys()
    )
    if it := needed.most_overdue():
        card.cause = f"overdue {it.stored.row.scenario_id}"
        notes.append(
            f"{it.scenario} should have started {roughly(it.overdue)} ago, and has not."
            " The estimate takes it to be about that late again."
        )
    elif unsure := [it.scenario for it in needed.tasks if _may_not_come(upstream, it)]:
        notes.append(f"{unsure[0]} has often begun by now, and has not. The estimate has it starting now.")
    if unknown := [it.scenario for it in upstream.unknown]:
        notes.append(
            f"There is no estimate for {plain(listing(unknown))}, so this assumes the usual wait for it."
        )
    card.notes[:0] = notes


def _may_not_come(upstream: Upstream, member: Member) -> bool:
    chain = upstream.chain
    is_due = (
        member.run.details.get("planned_at", member.run.origin) < (chain.at or timezone.now()) - LATE_START
    )
    return bool(member.name and not member.id and is_due and not open_ties(chain, member, ""))


def _ref(member: Member, task: str) -> TaskRef:
    title = member.title(task)
    return TaskRef(title.id, title.name, title.label, member.run.tasks[task].state, title.run_id)
