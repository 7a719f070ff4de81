"""The changes that are worth trying on a run, each kind with the likeliest first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from heapq import nlargest

from analytics.whatif.cast import priorities
from analytics.whatif.changes import Change, subject_of
from analytics.whatif.model import INSTANT, Model, gate_of
from analytics.whatif.replay import play
from monitor.admission.levers import partners, remaining_chains
from monitor.analysis.critical import CriticalPath
from monitor.analysis.limits import Limit, limit_named_in
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Span
from monitor.analysis.spans import common, joined, total

HALF = 0.5
STEP, REACH, LEAST_REACH = 1.25, 4, 16  # of the values that a limit is tried at


class Candidates:
    def __init__(self, scheduling: Scheduling, model: Model, path: CriticalPath, most: int) -> None:
        """`most` is how many tasks to try for each lever."""
        self.scheduling, self.model, self.path, self.most = scheduling, model, path, most
        self.work = Counter[str]()  # in milliseconds, of what can still be changed
        around = model.around
        coupled = (
            {it.was.task for it in around.couplings if it.run == around.focus and it.was and it.was.attempt}
            if around
            else ()
        )
        for piece in model.pieces:  # but for those whose time is another run's
            is_whole = piece.attempt and not (piece.failed or piece.is_cut_off)
            if is_whole and piece.start >= model.now and piece.task not in coupled:
                self.work[piece.task] += round(1000 * (piece.end - piece.start))
        self.waited = {limit: self._waited_for(limit) for limit in scheduling.limits}

    def limits(self) -> list[Limit]:
        """With overload and no limit on the run, its peak stands in for one."""
        found = nlargest(max(self.most // 3, 1), self.waited, key=self.waited.__getitem__)
        if self.model.slowdown and not any(it.scope == "run" and it.lever == "limit" for it in found):
            own = (it for it in self.waited if it.scope == "run" and it.lever == "limit")
            found.append(next(own, Limit("run", "", "limit", self.scheduling.running.peak, [])))
        return found

    def values(self, limit: Limit) -> list[Change]:
        """A lower one that helps with no overload does so by luck, which the next run will not have."""
        heaviest = max(map(limit.cost, limit.tasks), default=1)
        is_for_overload = self.model.slowdown and limit.scope != "installation"
        lower = [it for it in _ladder(0, limit.value) if heaviest <= it < limit.value and is_for_overload]
        changes = [_setting(limit, it) for it in lower] + (
            self.higher(limit) if self.waited.get(limit) else []
        )
        stride = -(-len(changes) // (2 * self.most)) or 1
        return changes[::-stride][::-1]

    def higher(self, limit: Limit) -> list[Change]:
        wanted = sum(map(limit.cost, limit.tasks)) + sum(
            task.get("weight", 1) if limit.lever == "load" else 1
            for other in self.model.company
            if limit.scope in ("connection", "installation") or not other.owner
            for task in other.model.tasks.values()
            if not limit.name or task.get(limit.scope) == limit.name
        )
        top = min(max(REACH * limit.value, LEAST_REACH), wanted)
        return [_setting(limit, it) for it in _ladder(limit.value, top)]

    def speed_ups(self) -> list[Change]:
        gains = {link.step.task.name: link.gain for link in self.path.links if self.work[link.step.task.name]}
        names = nlargest(self.most, gains, key=gains.__getitem__)
        # Where a limit binds, any task that fills it counts, on the path or off it.
        longest = self.most if any(self.waited.values()) or self.model.slowdown else 1
        names += [name for name, work in self.work.most_common(longest) if work]
        return [Change("scale", name, HALF) for name in dict.fromkeys(names)]

    def priorities(self) -> list[Change]:
        waits = {
            name: total(spans) for name, spans in self.scheduling.kept_waiting.items() if self.work[name]
        }
        if self.model.traits.order == "first_ready" or not any(waits.values()):
            return []
        tasks = self.scheduling.run.tasks
        chains = remaining_chains({it: self.work[it] / 1000 for it in tasks}, self.scheduling.run.parents)
        on_path = [link.step.task.name for link in self.path.links if waits.get(link.step.task.name)]
        names = [
            *nlargest(self.most // 2, on_path, key=waits.__getitem__),
            self.path.target.name,
            *nlargest(self.most // 2, waits, key=lambda name: waits[name] + chains[name]),
        ]
        top = max(priorities(self.model).values()) + 1
        return [Change("priority", name, top) for name in dict.fromkeys(names)]

    def weights(self) -> Iterator[Change]:
        for load in (it for it in self.limits() if it.lever == "load"):
            for task in nlargest(self.most // 2, load.tasks, key=lambda it: it.weight * self.work[it.name]):
                if self.waited[load] and task.weight > 1:
                    yield Change("weight", task.name, max(task.weight // 2, 1))
                if self.model.slowdown and 0 < task.weight < load.value:
                    yield Change("weight", task.name, min(2 * task.weight, load.value))

    def exclusions(self) -> list[Change]:
        already = partners(self.model.tasks.values())
        pairs = {frozenset((it.task, it.other)): it for it in reversed(self.model.clashes)}
        found = [it for it in pairs.values() if it.other not in already.get(it.task, ())]
        return [Change("exclusive", it.task, other=it.other) for it in found[-self.most :]]

    @cached_property
    def _queued(self) -> dict[str, list[Span]]:
        """When each task is ready and has no slot, in the replay."""
        played, found = play(replace(self.model, around=None)), defaultdict(list)
        for piece, start in zip(self.model.pieces, played.starts, strict=True):
            ready = max((played.ends[at] for at in piece.after), default=0) + piece.delay
            if piece.attempt and (ready := max(ready, self.model.now)) < start - piece.lead - INSTANT:
                found[piece.task].append((ready, start - piece.lead))
        return found

    def _waited_for(self, limit: Limit) -> float:
        """As the source has recorded it, or else for as long as the run filled the limit itself."""
        run, name = self.scheduling.run, str(limit)
        recorded = joined(
            (max(run.offset(it["started_at"]), self.model.now), run.offset(it["finished_at"]))
            for it in self.scheduling.recorded
            if limit_named_in(it) == name
        )
        if self.model.now and self.model.company:  # what is still to come has no record
            return total(joined(span for task in limit.tasks for span in self._queued.get(task.name, ())))
        waiting = self.scheduling.waiting(limit.part).where(bool, self.model.now, run.duration)
        heaviest = max(map(limit.cost, limit.tasks), default=1)
        return max(total(recorded), total(common(waiting, limit.no_room(heaviest, 0, run.duration))))


def retries(models: list[Model], most: int) -> list[Change]:
    lost = Counter[str]()
    for model in models:
        for piece in model.pieces:
            for earlier in (model.pieces[at] for at in piece.after):
                if (
                    earlier.task == piece.task
                    and earlier.failed
                    and piece.attempt
                    and earlier.start >= model.now
                ):
                    lost[piece.task] += round(1000 * (piece.start - earlier.start))
    return [Change("tries", name, 1) for name, _ in lost.most_common(most) if name in models[0].tasks]


def _setting(limit: Limit, value: float) -> Change:
    return Change(limit.lever, subject_of(gate_of(limit)), value)


def _ladder(above: float, top: float) -> list[float]:
    values: list[float] = []
    while above < int(top):
        values.append(above := min(max(int(above) + 1, int(above * STEP)), int(top)))
    return values
