"""Chooses the part of the map that is drawn around one scenario."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from monitor.store.link_map import ScenarioName

Side = Literal["up", "down"]
Steps = Mapping[ScenarioName, set[ScenarioName]]

STEPS = 4  # both sides together, which makes five columns
MOST_IN_A_STEP = 6
SMALL = 12  # a group of up to this many is drawn whole


class Graph:
    def __init__(self, pairs: Iterable[tuple[ScenarioName, ScenarioName]]) -> None:
        self.up = defaultdict[ScenarioName, set[ScenarioName]](set)
        self.down = defaultdict[ScenarioName, set[ScenarioName]](set)
        for upstream, downstream in pairs:
            if upstream != downstream:
                self.up[downstream].add(upstream)
                self.down[upstream].add(downstream)

    def above(self, *names: ScenarioName) -> set[ScenarioName]:
        return _reached(names, self.up)

    def below(self, *names: ScenarioName) -> set[ScenarioName]:
        return _reached(names, self.down)

    def group_of(self, name: ScenarioName) -> set[ScenarioName]:
        return {name} | _reached([name], self.up, self.down)


@dataclass(frozen=True, slots=True)
class Crowd:
    """The scenarios of one step that there is no room for."""

    side: Side
    step: int
    members: list[ScenarioName]
    beside: list[ScenarioName]  # those of the step before that they are linked to

    @property
    def key(self) -> str:
        return f"{self.side}{self.step}"


@dataclass(slots=True)
class Neighbourhood:
    shown: list[ScenarioName]
    crowds: list[Crowd] = field(default_factory=list)


def neighbourhood(
    graph: Graph, centre: ScenarioName, urgency: Callable[[ScenarioName], Any]
) -> Neighbourhood:
    """The sides take steps in turn, so one that ends early leaves its room to the other."""
    group = graph.group_of(centre)
    if len(group) <= SMALL:
        return Neighbourhood(sorted(group))
    found, seen, taken = Neighbourhood([centre]), {centre}, 0
    fronts: dict[Side, list[ScenarioName]] = {"up": [centre], "down": [centre]}
    for step in range(1, STEPS + 1):
        for side, front in fronts.items():
            steps = graph.up if side == "up" else graph.down
            new = sorted({it for name in front for it in steps[name]} - seen, key=urgency)
            if taken == STEPS or not new:
                continue
            room = len(new) if len(new) <= MOST_IN_A_STEP else MOST_IN_A_STEP - 1
            if rest := new[room:]:
                found.crowds.append(Crowd(side, step, rest, [it for it in front if steps[it] & set(rest)]))
            fronts[side], taken = new[:room], taken + 1
            found.shown += new[:room]
            seen.update(new)
    return found


def _reached(starts: Iterable[ScenarioName], *directions: Steps) -> set[ScenarioName]:
    """A start is among them only if a cycle leads back to it."""
    found, pending = set[ScenarioName](), list(starts)
    while pending:
        name = pending.pop()
        new = {it for steps in directions for it in steps.get(name, ())} - found
        found |= new
        pending += new
    return found
