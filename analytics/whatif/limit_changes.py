"""A limit that was changed in mid-run is replayed at its lowest, with further slots while it was higher."""

from dataclasses import dataclass, replace
from math import inf
from typing import cast

from analytics.whatif.model import gate_of
from analytics.whatif.outcome import limits_in
from monitor.admission.admit import Gate
from monitor.analysis.limits import members, stated_limits
from monitor.analysis.snapshot import Snapshot
from monitor.documents.limits import limits_of, set_limits
from monitor.documents.schema import RunDocument

NO_LIMIT = 1e9


@dataclass(frozen=True, slots=True)
class Tightest:
    run: Snapshot  # with each limit at its lowest
    relief: list[tuple[float, Gate, float]]
    names: frozenset[str]  # by which its waits may call them


def at_its_tightest(run: Snapshot) -> Tightest:
    changes, parts = run.details["limit_changes"], members(run)
    periods = [*(it["before"] for it in changes), limits_of(run.details)]
    limits = [stated_limits(replace(run, details=cast(RunDocument, it)), parts, {}) for it in periods]
    sizes = [{gate_of(it): it.value for it in its} for its in limits]
    lowest = {gate: min(it.get(gate, inf) for it in sizes) for one in sizes for gate in one}
    relief, begins = [], [-inf, *(run.offset(it["at"]) for it in changes)]
    for gate, least in lowest.items():
        more = [0, *(it.get(gate, NO_LIMIT) - least for it in sizes)]
        relief += [(at, gate, more[n] - more[n + 1]) for n, at in enumerate(begins) if more[n] != more[n + 1]]
    details = run.details.copy()
    set_limits(details, limits_in(lowest))
    return Tightest(replace(run, details=details), relief, frozenset(str(it) for its in limits for it in its))
