"""Loads a run with all that it depends on. The number of queries follows the depth, not the runs."""

from collections import Counter
from collections.abc import Collection

from analytics.links.chain import ROOT, Chain, Member, OpenLink, Tie
from analytics.links.finding import SOON_AFTER, Finder, Found
from monitor.lib.wording import count
from monitor.store.link_map import link_map, name_of
from monitor.store.read import StoredRun

MOST_LEVELS, MOST_RUNS, MOST_TASKS = 30, 500, 200_000
LOADED_TOGETHER = 4  # levels


class ChainBuilder:
    def __init__(self, stored: StoredRun, finder: Finder, strays: Collection[int] = ()) -> None:
        """Only a link that names one of the `strays` exactly leads to it."""
        self.finder, self.at, self._strays = finder, finder.at, strays
        self.members = {ROOT: Member(ROOT, stored, stored.snapshot(self.at))}
        self.by_id = {stored.row.id: self.members[ROOT]} if stored.row.id else {}
        self.ties: dict[tuple[object, ...], Tie] = {}
        self.open_links: list[OpenLink] = []
        self.remarks: list[str] = []
        self._names = Counter[str]()
        self._tasks = 0
        if stored.row.id:
            finder.runs.setdefault(stored.row.id, stored)
            self.follow([stored])

    def chain(self) -> Chain:
        for member in self.members.values():
            member.repairs = self.finder.repairs.get(member.id)
        return Chain(self.members, list(self.ties.values()), self.open_links, self.remarks, self.at)

    def add(self, stored: StoredRun) -> Member:
        own, its = (it.row.scenario for it in (self.members[ROOT].stored, stored))
        name = its.name if its.namespace == own.namespace else its.full_name
        self._names[name] += 1
        name += f"#{self._names[name]}" * (self._names[name] > 1)
        member = self.members[name] = Member(name, stored, stored.snapshot(self.at))
        self._tasks += stored.row.task_count
        if stored.row.id:
            self.by_id[stored.row.id] = member
        return member

    def tie(self, tie: Tie) -> None:
        self.ties.setdefault(tie[:5], tie)

    def follow(self, level: list[StoredRun]) -> None:
        """Adds all that these members depend on."""
        for depth in range(MOST_LEVELS + 1):
            if depth >= LOADED_TOGETHER - 1:
                self.finder.read_ahead(level)
            links = [
                it._replace(above=None) if it.above in self._strays and not it.target.is_exact else it
                for it in self.finder.links_of(level)
            ]
            if not links:
                return
            wanted = [it for link in links for it in (link.above, link.below) if it and it not in self.by_id]
            wanted = sorted(set(wanted), reverse=True)
            room = (
                0 if depth == MOST_LEVELS or self._tasks > MOST_TASKS else MOST_RUNS + 1 - len(self.members)
            )
            if left_out := len(wanted[room:]):
                self.remarks.append(
                    f"Links are followed for {MOST_LEVELS} levels, {MOST_RUNS} runs and {MOST_TASKS:,} tasks."
                    f" That leaves out {count(left_out, 'run')} and all above, so the cause may lie there."
                )
            seen = {it.stored.row.scenario_id for it in self.members.values()}
            loaded = sorted(self.finder.load(wanted[:room]), key=lambda it: it.row.listed_at, reverse=True)
            unborn = {it.above for it in links if it.kind == "inside" and self._began_later(it)}
            new = [self.add(it) for it in loaded if it.row.id not in unborn]
            for link in links:
                self._take(link)
            # A scenario that waits for its own last run would otherwise bring its whole history.
            matter = {
                it for link in links if not self._was_long_over(link) for it in (link.above, link.below)
            }
            level = [it.stored for it in new if it.id in matter or it.stored.row.scenario_id not in seen]

    def _began_later(self, link: Found) -> bool:
        stored = self.finder.runs.get(link.above or 0)
        return bool(self.at and stored and stored.row.listed_at > self.at)

    def _was_long_over(self, link: Found) -> bool:
        above, below = (self.finder.runs.get(it or 0) for it in (link.above, link.below))
        end = above and above.row.finished_at
        return bool(link.kind == "wait" and end and below and end < below.row.listed_at)

    def _take(self, link: Found) -> None:
        above, below = (self.by_id.get(it or 0) for it in (link.above, link.below))
        if above and above is below:
            self.remarks.append(f"{above.stored.row} has a link to itself, which is ignored.")
        elif above and below:
            self._join(link, above, below)
        elif link.origin == "runs" and not (link.above and link.below) and (own := below or above):
            task = link.task if below else ""
            self.open_links.append(OpenLink(link.kind, own.name, task, link.target, link.absence))

    def _join(self, link: Found, above: Member, below: Member) -> None:
        for member, task in (above, link.above_task), (below, link.task):
            if task and not member.tasks_called(task):
                if link.origin == "runs" and not member.run.active:
                    self.remarks.append(
                        f"A link names the task {task}, which {member.stored.row} does not have."
                    )
                if member is below or not member.run.active:
                    return
        is_inferred, tasks = link.origin != "runs", below.tasks_called(link.task) if link.task else [""]
        if link.origin == "dataset" and _began_soon_after(above, below):
            self.tie(Tie("trigger", above.name, link.above_task, below.name, "", None, True))
            return
        if link.kind == "inside" and len(tasks) > 1:  # of a mapped task, the index that began just before it
            began = below.run.offset(above.run.origin)
            starts = {it: below.graph.of_task[it][-1].start for it in tasks if it in below.graph.of_task}
            tasks = sorted(starts, key=lambda it: (starts[it] > began, abs(began - starts[it])))[:1]
        for task in tasks:
            self.tie(
                Tie(
                    link.kind, above.name, link.above_task, below.name, task, link.target.attempt, is_inferred
                )
            )


def _began_soon_after(above: Member, below: Member) -> bool:
    """Something that sends no events may have started it, on seeing the data."""
    end, row = above.stored.row.finished_at, below.stored.row
    return bool(end and not row.planned_at and end <= row.listed_at <= end + SOON_AFTER)


def is_linked(stored: StoredRun) -> bool:
    """It costs no query. The map may lag a moment behind the run's own document."""
    document = stored.document
    states_one = "triggered_by" in document or "inside" in document
    return states_one or link_map().is_fed(name_of(stored.row.scenario))


def chains_of(runs: list[StoredRun], finder: Finder) -> list[Chain]:
    """Of several runs, for the queries of one where their chains are short."""
    level = runs
    for _ in range(LOADED_TOGETHER):
        ids = {it for link in finder.links_of(level) for it in (link.above, link.below) if it}
        level = finder.load([it for it in ids if it not in finder.runs][:MOST_RUNS])
    return [ChainBuilder(it, finder).chain() for it in runs]
