"""Which scenarios feed which. Each process keeps the whole map, so a run without links costs no query."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from monitor.documents.references import Kind
from monitor.lib import cache
from monitor.lib.postgres import as_columns, as_tuple, fetch
from monitor.models import Scenario

CHECKED_EVERY, KEPT_FOR = 1, 3600  # seconds
STAMP = "SELECT count(*), max(stated_at) FROM monitor_scenariolink"
LINKS = """
SELECT upstream_namespace, upstream, namespace, scenario, kind, origin, upstream_task, task
FROM monitor_scenariolink ORDER BY id
"""
NAMED = "monitor_scenario JOIN unnest(%s::text[], %s::text[]) AS w(namespace, name) USING (namespace, name)"
CHANGED = f"SELECT namespace, name, changed_at FROM {NAMED}"

ScenarioName = tuple[str, str]  # a namespace and a name


class Edge(NamedTuple):
    upstream: ScenarioName
    downstream: ScenarioName
    kind: Kind
    origin: str
    upstream_task: str
    task: str


class LinkMap:
    def __init__(self, edges: list[Edge], stamp: object = None) -> None:
        self.edges, self.stamp = edges, stamp
        self._into = defaultdict[ScenarioName, list[Edge]](list)
        self._feeds = defaultdict[ScenarioName, set[ScenarioName]](set)
        self._fed = defaultdict[ScenarioName, set[ScenarioName]](set)
        for edge in edges:
            self._into[edge.downstream].append(edge)
            ends = edge.upstream, edge.downstream
            # A contained run also waits for its task to start it.
            for above, below in (ends, ends[::-1]) if edge.kind == "inside" else (ends,):
                self._feeds[below].add(above)
                self._fed[above].add(below)

    def into(self, name: ScenarioName) -> list[Edge]:
        return self._into.get(name, [])

    def is_fed(self, name: ScenarioName) -> bool:
        return name in self._feeds

    def is_linked(self, name: ScenarioName) -> bool:
        return name in self._feeds or name in self._fed

    def above(self, name: ScenarioName) -> list[ScenarioName]:
        """All that it depends on, the nearest first."""
        return _reached(name, self._feeds)

    def below(self, name: ScenarioName) -> list[ScenarioName]:
        return _reached(name, self._fed)

    def connected(self, names: Iterable[ScenarioName]) -> set[ScenarioName]:
        """These, and all that a chain of links in any direction leads to."""
        pending = list(found := set(names))
        while pending:
            name = pending.pop()
            pending += (new := {*self._feeds.get(name, ()), *self._fed.get(name, ())} - found)
            found |= new
        return found


def name_of(scenario: Scenario) -> ScenarioName:
    return scenario.namespace, scenario.name


def ids_of(names: Collection[ScenarioName]) -> list[int]:
    """Of those that exist."""
    return fetch(int, f"SELECT id FROM {NAMED}", *as_columns(names)) if names else []


def link_map() -> LinkMap:
    """A link that another process has just stored for the first time shows within a second."""
    return cache.cached("link map checked", _checked_map, CHECKED_EVERY)


def forget_link_map() -> None:
    cache.delete("link map checked")
    transaction.on_commit(lambda: cache.delete("link map checked"))


def changed_at(scenario: Scenario) -> datetime:
    """When a run of it, or of any scenario above it, was last written. It is read once for each object."""
    if not link_map().is_fed(name_of(scenario)):
        return scenario.changed_at
    if "changed_above" not in vars(scenario):
        read_changes([scenario])
    return max(scenario.changed_at, vars(scenario)["changed_above"])


def read_changes(scenarios: Iterable[Scenario]) -> None:
    """Prepares `changed_at` for many scenarios with one query."""
    links = link_map()
    above = [(it, links.above(name_of(it))) for it in scenarios if links.is_fed(name_of(it))]
    if wanted := {name for _, names in above for name in names}:
        rows = fetch(as_tuple, CHANGED, *as_columns(wanted))
        times = {(namespace, name): at for namespace, name, at in rows}
        for scenario, names in above:
            known = (times[name] for name in names if name in times)
            vars(scenario)["changed_above"] = max(known, default=scenario.changed_at)


def _checked_map() -> LinkMap:
    (stamp,) = fetch(as_tuple, STAMP)

    def load() -> LinkMap:
        rows = fetch(as_tuple, LINKS) if stamp[0] else []
        return LinkMap([Edge(row[:2], row[2:4], *row[4:]) for row in rows], stamp)

    return cache.cached("link map", load, KEPT_FOR, usable=lambda it: it.stamp == stamp)


def _reached(
    start: ScenarioName, steps: Mapping[ScenarioName, Collection[ScenarioName]]
) -> list[ScenarioName]:
    found = sorted(steps.get(start, ()))
    seen = set(found)
    for name in found:
        new = sorted(it for it in steps.get(name, ()) if it not in seen)
        seen.update(new)
        found += new
    return found
