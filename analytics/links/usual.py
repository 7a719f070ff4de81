"""How the chains of a scenario's latest finished runs went."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from statistics import median, median_low

from analytics.links.chain import Chain, Member, Tie, UsualTimes
from analytics.links.finding import Finder
from analytics.links.joined import Joined
from analytics.links.loading import chains_of
from monitor.analysis.precedence import END, Node
from monitor.analysis.slack import Replay
from monitor.lib.cache import cached
from monitor.lib.postgres import as_columns, as_tuple, fetch
from monitor.models import Run
from monitor.store.read import revisions

CHAINS, HABIT, ENOUGH_TASKS = 7, 3, 5000  # large chains are fewer, but never fewer than make a habit
KEPT_SECONDS, CHECKED_EVERY, RUNS_COMPARED = 900, 60, 20
EARLIER = f"""
SELECT id FROM monitor_run
WHERE scenario_id = %s AND state = 'finished' AND listed_at < %s
    AND coalesce(finished_at, 'infinity') <= coalesce(%s::timestamptz, 'infinity')
    AND CASE WHEN %s THEN run_type IS NOT DISTINCT FROM %s ELSE run_type IS DISTINCT FROM 'backfill' END
ORDER BY listed_at DESC, id DESC LIMIT {CHAINS}
"""
USUAL_TIMES = f"""
SELECT w.run_id, w.named_id, percentile_cont(0.5) WITHIN GROUP (ORDER BY t.last_duration),
    percentile_cont(0.5) WITHIN GROUP (ORDER BY date_part('epoch', t.started_at - r.started_at))
FROM unnest(%s::bigint[], %s::integer[]) AS w(run_id, named_id) JOIN monitor_run own ON own.id = w.run_id
CROSS JOIN LATERAL (
    SELECT id, started_at FROM monitor_run WHERE scenario_id = own.scenario_id AND listed_at < own.listed_at
    ORDER BY listed_at DESC LIMIT {RUNS_COMPARED}
) r JOIN monitor_task t ON t.run_id = r.id AND t.named_task_id = w.named_id
WHERE t.state IN ('finished', 'warning') AND t.last_duration IS NOT NULL GROUP BY 1, 2
"""


@dataclass(eq=False)
class Usual:
    """The members of one chain and the next go by the same names."""

    chains: list[Chain]  # the latest first
    checked_at: float = field(default_factory=time.monotonic)

    def model_of(self, name: str) -> Member | None:
        """The latest run in that place."""
        return next((member for _, member in self._regular(name)), None)

    def habits_of(self, name: str) -> list[Tie]:
        """The ties into a member that the latest chain has, and most of those just before it."""
        its = [chain.ties_into(member) for chain, member in self._regular(name)[:HABIT]]
        seen = Counter(tie[:5] for ties in its for tie in ties)
        return [
            tie for ties in its[:1] for tie in ties if 2 * seen[tie[:5]] > len(its) and "#" not in tie.above
        ]

    def container_of(self, name: str) -> Tie | None:
        return next((chain.container_of(member) for chain, member in self._regular(name)), None)

    def is_ad_hoc(self, name: str) -> bool:
        """Its runs are always started by hand."""
        return all(chain.is_ad_hoc(member) for chain, member in self._regular(name))

    def due_after_root(self, name: str) -> timedelta:
        return median_low(due_of(it) - due_of(chain.root) for chain, it in self._regular(name)[:HABIT])

    def start_delays(self, name: str) -> list[timedelta]:
        """How much later than it was expected each one began, the least first."""
        usual = self.due_after_root(name)
        return sorted(
            max(row.listed_at - (row.planned_at or due_of(chain.root) + usual), timedelta())
            for chain, member in self._regular(name)
            if (row := member.regular.row)
        )

    def after_inner_runs(self, name: str, task: str, ended: int) -> float | None:
        """What a task takes after so many of the runs inside it. None unless more of them usually follow."""
        rests, each = [], self._each(name)
        for graph, member in each:
            inner = graph.chain.contained(member, task) if task in member.graph.of_task else []
            if len(inner) > ended:
                last = sorted((it.run for it in inner), key=lambda it: it.origin)[ended - 1]
                end = member.run.offset(last.origin) + last.duration
                rests.append(max(member.graph.of_task[task][-1].end - end, 0))
        return median(rests) if 2 * len(rests) > len(each) else None

    def rest(self, name: str, task: str) -> float | None:
        """What a task takes once all that it waits for has ended."""
        rests = [
            graph.rest(member, nodes[-1])
            for graph, member in self._each(name)
            if (nodes := member.graph.of_task.get(task)) and graph.is_cut(member, nodes[-1])
        ]
        return median(rests) if rests else None

    def start_after_trigger(self, name: str) -> tuple[float, bool]:
        """The delay of a run's start; and whether it counts from its trigger's start, not the end."""
        delays = defaultdict(list)
        for graph, member in self._each(name):
            if last := max(graph.triggers(member), key=END, default=None):
                (above, node), is_midway = graph.place[last], graph.is_midway(last)
                since = graph.chain.shift(above) + node.start if node and is_midway else last.end
                delays[is_midway].append(max(graph.chain.shift(member) - since, 0))
        is_midway = len(delays[True]) > len(delays[False])
        return median(delays[is_midway] or [0]), is_midway

    def lead(self, name: str, task: str, goal: list[str]) -> tuple[float, float] | None:
        """How long before the goal a task has to start at the latest, and how long before it to end."""
        leads, each = [], self._each(name)
        for graph, member in [it for it in each if not any(map(_was_retried, it[0].nodes))] or each:
            root, own = graph.chain.root, graph.of_task.get(member.full_name(task))
            ends = [nodes[-1] for it in goal or root.run.tasks if (nodes := root.graph.of_task.get(it))]
            if own and ends:
                last = graph.last_of(root, max(ends, key=END))
                room = Replay(graph, last, of_whole_run=False).slack().get(member.full_name(task))
                attempt = member.graph.of_task[task][-1]
                if room is not None:
                    after = last.end - own[-1].end - room
                    leads.append((after + attempt.end - attempt.start, after))
        return (median(it for it, _ in leads), median(it for _, it in leads)) if leads else None

    @property
    def length(self) -> float:
        """From the first start in a chain to its end."""
        return median(
            [it.run.duration - min(node.start for node in it.nodes) for it in self._graphs if it.nodes] or [0]
        )

    def _regular(self, name: str) -> list[tuple[Chain, Member]]:
        """A run that was started by hand, or whose link led nowhere, says little of the next."""
        each = [(it, it.members[name]) for it in self.chains if name in it.members]
        return [
            (chain, member)
            for chain, member in each
            if not (chain.is_ad_hoc(member) or any(it.below == name for it in chain.open_links))
        ] or each

    def _each(self, name: str) -> list[tuple[Joined, Member]]:
        return [(it, it.chain.members[name]) for it in self._graphs if name in it.chain.members]

    @cached_property
    def _graphs(self) -> list[Joined]:
        return [Joined(it) for it in self.chains if it.ties]


def due_of(member: Member) -> datetime:
    row = member.regular.row
    return row.scheduled_for or row.planned_at or row.listed_at


def _was_retried(node: Node) -> bool:
    return bool(node.attempt and node.attempt.failed)


def usual_chains(row: Run, at: datetime | None, finder: Finder | None = None) -> Usual:
    """Of the runs that were started in the same way. A backfill follows no usual timing."""
    ids = (
        ()
        if row.run_type == "backfill"
        else tuple(fetch(int, EARLIER, row.scenario_id, row.listed_at, at, bool(row.id), row.run_type))
    )

    def load() -> Usual:
        whole = finder if finder and not at else Finder()
        chains: list[Chain] = []
        for some in ids[:HABIT], ids[HABIT:]:
            if _task_count(chains) < ENOUGH_TASKS:
                chains += chains_of(whole.load(some), whole)
        return Usual(chains if any(it.ties for it in chains) else [])

    return cached(
        ("usual chains", ids), load, KEPT_SECONDS, lambda it: 3 * _task_count(it.chains), _still_holds
    )


def _still_holds(usual: Usual) -> bool:
    """It is checked now and then. A link that led nowhere may have found its run since."""
    if time.monotonic() < usual.checked_at + CHECKED_EVERY:
        return True
    then = {it.id: it.stored.row.revision for chain in usual.chains for it in chain.members.values()}
    if not then or any(it.open_links for it in usual.chains) or revisions(list(then)) != then:
        return False
    usual.checked_at = time.monotonic()
    return True


def _task_count(chains: list[Chain]) -> int:
    return sum(len(it.run.tasks) for chain in chains for it in chain.members.values())


def usual_times(tasks: list[tuple[Member, str]]) -> dict[tuple[Member, str], UsualTimes]:
    """The medians of each one's successes in the runs before its own, with one query."""
    ids = {(it.id, it.stored.named_ids[name]): (it, name) for it, name in tasks if it.id}
    rows = fetch(as_tuple, USUAL_TIMES, *as_columns(ids)) if ids else []
    return {ids[run_id, named_id]: UsualTimes(*times) for run_id, named_id, *times in rows}
