"""Forecasts the runs that a run waits for, each after those above it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from analytics.forecast.estimate import MOST_SIMULATIONS, Forecast, Simulator, forecast
from analytics.forecast.outside import Outside
from analytics.forecast.past import Past
from analytics.links.chain import ROOT, Chain, Member, Tie
from analytics.links.full_path import FullPath, full_path
from analytics.links.needs import Needs, is_skipped, open_ties
from analytics.links.usual import usual_chains
from analytics.milestones.loading import load_past
from analytics.milestones.situation import Situation
from analytics.milestones.usual import with_usual_tasks
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import Numbers
from monitor.analysis.traits import Order
from monitor.documents.states import COMPLETED
from monitor.sources.traits import traits_of


class Upstream:
    """Times are seconds since the start of the chain's own run, as `Outside` has them."""

    def __init__(self, chain: Chain, own: Situation, simulator: Simulator) -> None:
        self.chain, self._simulator = chain, simulator
        self._usual = usual_chains(chain.root.stored.row, chain.at)
        self._loaded = {chain.root: (own.scheduling, own.past, own.order)}
        self._forecasts: dict[Member, Forecast | None] = {}
        self._begun: set[Member] = set()
        self._now = chain.root.run.offset(own.now)
        self.unknown: dict[Member, None] = {}  # those that are awaited, and have no estimate
        self.explained: set[str] = set()  # the run's own tasks whose times follow from other runs
        self.forecast = self._forecast(chain.root)
        if self.forecast:
            linked = {it.name: found.prediction for it, found in self._forecasts.items() if it.name and found}
            self.forecast = replace(
                self.forecast, prediction=replace(self.forecast.prediction, linked=linked)
            )

    def usual_work(self, member: Member, task: str) -> float | None:
        if (
            member not in self._loaded
            or (column := (past := self._loaded[member][1]).column.get(task)) is None
        ):
            return None
        return float(past.typical[column]) if past.known[column] else None

    def path_to(self, task: str) -> FullPath | None:
        if self.forecast is None or task not in self.chain.root.run.tasks:
            return None
        path = full_path(self.chain.continued(self.forecast.prediction), task, self._now)
        return path if isinstance(path, FullPath) else None

    def _forecast(self, member: Member) -> Forecast | None:
        if member in self._forecasts:
            return self._forecasts[member]
        if not member.run.active or (member.stored.row.stale and not self.chain.at):
            return None
        scheduling, past, order = self._load(member)
        if member in self._begun:  # it starts a run and then waits for it
            return forecast(scheduling, past, order, self._simulator, self._outside(member, is_again=True))
        self._begun.add(member)
        outside = self._outside(member)
        if not member.name:
            self.explained = {*outside.ends, *outside.not_before}
        if outside.begins is not None and any(
            it.kind == "trigger" for it in open_ties(self.chain, member, "")
        ):
            details = scheduling.run.details.copy()
            details.pop("planned_at", None)  # it starts when it is triggered, however soon that is
            scheduling = Scheduling(Precedence(replace(scheduling.run, details=details)))
        self._forecasts[member] = forecast(scheduling, past, order, self._simulator, outside)
        return self._forecasts[member]

    def _load(self, member: Member) -> tuple[Scheduling, Past, Order]:
        if member not in self._loaded:
            stored = with_usual_tasks(member.stored, self.chain.at)
            run = stored.snapshot(self.chain.at)
            scheduling = Scheduling(Precedence(replace(run, origin=member.run.origin)))
            self._loaded[member] = (
                scheduling,
                load_past(stored, scheduling, self.chain.at)[0],
                traits_of(stored.row).order,
            )
        return self._loaded[member]

    def _outside(self, member: Member, is_again: bool = False) -> Outside:
        """When it comes up again in its own forecast, the ties that lead back to it are left out."""
        chain, outside = self.chain, Outside()
        going_on = {it.name for it in self._begun - self._forecasts.keys()} if is_again else set()
        ties = chain.ties_into(member)
        circular = {it.task for it in ties if it.above in going_on}
        if "" not in circular and (begins := self._begins(member)) is not None:
            outside.begins = begins - chain.shift(member)
        for name in dict.fromkeys(it.task for it in ties if it.task and it.task not in circular):
            self._add_wait(outside, member, name)
        return outside

    def _add_wait(self, outside: Outside, member: Member, name: str) -> None:
        chain, task, usual = self.chain, member.run.tasks[name], self._usual
        is_waiter = task.details.get("sensor") or chain.contained(member, name)
        if task.state in COMPLETED:
            outside.waiters |= {name} if is_waiter else set()
            return
        inner = chain.contained(member, name) if task.state == "running" else []
        ties = [
            *(Tie("inside", it.name, "", member.name, name) for it in inner),
            *open_ties(chain, member, name),
        ]
        rest = usual.after_inner_runs(member.name, name, len(inner)) if inner else None
        rest = usual.rest(member.name, name) if rest is None else rest
        ends = [self._end(it) for it in ties]
        if not (known := [it for it in ends if it is not None]):
            return
        if inner and not any(it.run.active for it in inner) and rest is None:
            return
        times = reduce(np.maximum, known) - chain.shift(member)
        has_work = any((it.kind, it.task) == ("inside", name) for it in usual.habits_of(member.name))
        if not (task.details.get("sensor") or task.state == "running") and (rest is None or has_work):
            outside.not_before[name] = times
            return
        began = (task.attempts[-1].start if task.state == "running" and task.attempts else None) or 0
        if len(known) < len(ends) or any(
            (it.below, it.task) == (member.name, name) for it in chain.open_links
        ):
            # The others are taken to end as usual. Once that is past, the task's own history says more.
            past = self._load(member)[1]
            times = np.maximum(times, (past.usual_finish([past.column[name]]) or 0) - (rest or 0))
            if times[-1] <= self._now - chain.shift(member):
                return
        outside.waiters |= {name} if is_waiter else set()
        outside.ends[name] = np.maximum(times, began), rest or 0

    def _begins(self, member: Member) -> Numbers | None:
        if member.overdue:  # like a task that overruns, it goes on for about as long as it is overdue
            spread = np.random.default_rng(3).lognormal(0, 1, MOST_SIMULATIONS)
            return np.append(self._now + member.overdue * spread, self._now + member.overdue)
        ties = open_ties(self.chain, member, "")
        delay, is_midway = self._usual.start_after_trigger(member.name) if ties else (0, False)
        if is_midway:
            starts = [self._start_of(it) for it in ties if it.kind == "trigger"]
            return np.full(MOST_SIMULATIONS + 1, max(starts) + delay) if starts else None
        times = self._last_end(ties)
        return None if times is None else times + delay

    def _start_of(self, tie: Tie) -> float:
        member = self.chain.members[tie.above]
        found, nodes = self._forecast(member), member.graph.of_task.get(tie.above_task)
        start = found.prediction.estimates.get(tie.above_task, (0, 0))[0] if found else 0
        return self.chain.shift(member) + (nodes[-1].start if nodes else start)

    def _last_end(self, ties: Iterable[Tie]) -> Numbers | None:
        """None if there are no ties; or if one has no estimate, and the others have ended."""
        ends = [self._end(it) for it in ties]
        known = [it for it in ends if it is not None]
        last = reduce(np.maximum, known) if known else None
        return last if last is not None and (len(known) == len(ends) or last[-1] > self._now) else None

    def _end(self, tie: Tie) -> Numbers | None:
        member = self.chain.members[tie.above]
        shift, names = self.chain.shift(member), member.awaited(tie.above_task)
        ended = [nodes[-1].end for it in names if (nodes := member.graph.of_task.get(it))]
        if is_skipped(self.chain, tie):  # that may or may not do for whatever waits
            self.unknown[member] = None
            return None
        is_over = not member.run.active and (not tie.above_task or member.run.details["state"] == "finished")
        if is_over or (tie.above_task in member.run.tasks and not Needs(self.chain).of_ties([tie]).tasks):
            return np.full(MOST_SIMULATIONS + 1, shift + max(ended, default=member.run.duration))
        found = self._forecast(member)
        if found and not member.tasks_called(tie.above_task):
            names = list(found.number)
        ahead = [
            it for it in names if it not in member.run.tasks or member.run.tasks[it].state not in COMPLETED
        ]
        if not ahead and member.tasks_called(tie.above_task):
            return np.full(MOST_SIMULATIONS + 1, shift + max(ended, default=member.run.duration))
        if not (found and ahead and found.number.keys() >= set(ahead)):
            self.unknown[member] = None
            return None
        # Each run has slow days of its own, so the simulated runs are paired at random.
        chance = np.random.default_rng(list(self.chain.members).index(member.name))
        ends = np.resize(chance.permutation(found.of(ahead).finishes), MOST_SIMULATIONS)
        return np.append(ends + shift, shift + max(found.prediction.typical[it][1] for it in ahead))


def forecast_of(it: Situation, simulator: Simulator) -> tuple[Forecast | None, Upstream | None]:
    if not it.run.active or it.stale:
        return None, None
    if it.chain is None or not it.chain.ties_into(it.chain.members[ROOT]):
        return forecast(it.scheduling, it.past, it.order, simulator), None
    upstream = Upstream(it.chain, it, simulator)
    return upstream.forecast, upstream
