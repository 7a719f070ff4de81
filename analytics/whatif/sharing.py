"""Puts a run's model together with those of the runs that shared its limits. Nothing here imports Django."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from analytics.history.clashes import Clash
from analytics.whatif.limit_changes import at_its_tightest
from analytics.whatif.model import Beside, Model, Neighbour, gate_of, model_of
from monitor.admission.admit import Gate
from monitor.analysis.limits import LEVERS, limit_named_in
from monitor.analysis.precedence import Precedence
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot, Span, timed_attempts
from monitor.analysis.spans import Curve, joined
from monitor.analysis.traits import Traits
from monitor.documents.schema import CapacityDocument

OF_INSTALLATION = re.compile(r"the installation's (limit|load) of (\S+)")


@dataclass(frozen=True, slots=True)
class Sharer:
    """A run, with the rest as predicted if it is running."""

    id: int
    graph: Precedence
    typical: Mapping[str, float] | None = None  # by which the dispatcher ordered its tasks
    owner: int = 0  # as a `Neighbour`'s

    @property
    def run(self) -> Snapshot:
        return self.graph.run


def modelled_together(
    sharers: Sequence[Sharer],
    traits: Traits,
    installation: CapacityDocument | None = None,
    now: float = 0,
    slowdown: Sequence[float] = (),
    clashes: Sequence[Clash] = (),
) -> tuple[Scheduling, Model]:
    """Of the first of them. `installation` has the limits that it has today."""
    own, *others = sharers
    tightest = at_its_tightest(own.run) if own.run.details.get("limit_changes") and not now else None
    if tightest:
        sharers = [replace(own, graph=Precedence(tightest.run)), *others]
    then = installation and _installation_then(sharers, installation)
    schedulings = [Scheduling(it.graph, then) for it in sharers]
    for scheduling in schedulings:
        del scheduling.waits  # a replay seldom needs them again, and then they are worked out anew
    names = [(it.run.details["scenario"], it.run.details["key"], it.owner) for it in sharers if others]

    def beside(owner: int) -> Beside:
        return Beside(
            tuple(f" of {scenario}/{key}" for scenario, key, _ in names),
            tuple(f"the earlier run {key}" for _, key, its in names if its == owner),
            tightest.names if tightest else frozenset(),
        )

    company = []
    for it, scheduling in zip(others, schedulings[1:], strict=True):
        shift = own.run.offset(it.run.origin)
        model = model_of(
            scheduling, traits, now and max(now - shift, 1e-6), it.typical, beside=beside(it.owner)
        )
        is_sibling = all(
            it.run.details.get(key) == own.run.details.get(key) for key in ("namespace", "scenario")
        )
        company.append(Neighbour(replace(model, run_id=it.id), shift, it.owner, is_sibling))
    model = model_of(schedulings[0], traits, now, own.typical, slowdown, clashes, beside(0))
    outside = sorted(_taken_by_the_rest(schedulings, [it.owner for it in sharers], beside(0)))
    relief = tightest.relief if tightest else []
    return schedulings[0], replace(model, run_id=own.id, company=company, outside=outside, relief=relief)


def _installation_then(sharers: Sequence[Sharer], today: CapacityDocument) -> CapacityDocument:
    """A wait for a limit tells what it was. If there was none, today's holds, unless more ran than that."""
    found: dict[str, Any] = {}
    for lever in (it for it in LEVERS if it in today):
        used = Curve.of(
            (start + shift, end + shift, task.weight if lever == "load" else 1)
            for it in sharers
            for shift in [sharers[0].run.offset(it.run.origin)]
            for start, end, task, _ in timed_attempts(it.run.tasks.values())
        )
        found |= {lever: today[lever]} if used.peak <= today[lever] else {}
    for it in reversed(sharers):
        attempts = (node.attempt for node in it.graph.nodes if node.attempt)
        for subject in dict.fromkeys(
            limit_named_in(w) for one in attempts for w in one.details.get("waits", ())
        ):
            if named := OF_INSTALLATION.fullmatch(subject):
                found[named[1]] = float(named[2])
    return cast(CapacityDocument, found)


def _taken_by_the_rest(
    schedulings: list[Scheduling], owners: list[int], beside: Beside
) -> Iterator[tuple[float, Gate, float]]:
    """While a task waited for a run that is not replayed, those had all of that limit that ours did not."""
    origin, sizes = schedulings[0].run, dict[Gate, float]()
    waited = defaultdict[Gate, list[Span]](list)
    for scheduling, owner in zip(schedulings, owners, strict=True):
        gates = {str(it): gate_of(it, owner) for it in scheduling.limits}
        sizes = {gate_of(it, owner): it.value for it in scheduling.limits} | sizes
        for wait in scheduling.recorded:
            if (gate := gates.get(limit_named_in(wait))) and not beside.has_all(wait, scheduling.run):
                waited[gate].append((origin.offset(wait["started_at"]), origin.offset(wait["finished_at"])))
    for gate, spans in waited.items():
        in_use = Curve.of(
            (start + shift, end + shift, limit.cost(task))
            for scheduling, owner in zip(schedulings, owners, strict=True)
            for shift in [origin.offset(scheduling.run.origin)]
            for limit in scheduling.limits
            if gate_of(limit, owner) == gate
            for start, end, task, _ in timed_attempts(limit.tasks)
        )
        for start, end in joined(spans):
            ours, taken = in_use.within(start, end), 0.0
            changes = {start: 0.0, **dict(zip(ours.times, ours.values, strict=True)), end: sizes[gate]}
            for at, used in changes.items():
                yield at, gate, max(sizes[gate] - used, 0) - taken
                taken = max(sizes[gate] - used, 0)
