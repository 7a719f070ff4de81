"""The map around one scenario: its boxes, its arrows, and what has to be said about them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from analytics.map.drawing import Arrow, draw
from analytics.map.neighbourhood import Crowd, Graph, neighbourhood
from analytics.map.standings import Link, Standing
from analytics.map.suggestions import Suggestion
from monitor.lib.wording import listing, plain
from monitor.models.links import ORIGINS
from monitor.store.link_map import ScenarioName

MOST_SUGGESTIONS_DRAWN = 3
# Of the downstream scenario, with the upstream's name.
PHRASES = {
    "trigger": "Triggered by {}",
    "wait": "Waits for {}",
    "inside": "Runs {} inside it",
    "suggested": "May be triggered by {}",
}
VERBS = {"trigger": "triggers", "wait": "is waited for by", "inside": "runs inside"}


@dataclass(slots=True)
class Box:
    standing: Standing | None = None
    crowd: Crowd | None = None
    needing_attention: int = 0  # of a crowd
    more_up: int = 0  # its own links that are not drawn
    more_down: int = 0
    has_loop: bool = False
    phrases: list[str] = field(default_factory=list)  # its arrows, for those who cannot see them
    x: int = 0
    y: int = 0


class Line(NamedTuple):
    kind: str
    path: str
    title: str
    is_near: bool  # it touches the centre


class Row(NamedTuple):
    upstream: Standing
    downstream: Standing
    link: Link
    verb: str
    origins: str


class Proposal(NamedTuple):
    upstream: Standing
    downstream: Standing
    evidence: str


class ScenarioMap:
    def __init__(
        self,
        centre: ScenarioName,
        links: list[Link],
        standings: Mapping[ScenarioName, Standing],
        suggestions: list[Suggestion],
    ) -> None:
        self.centre, self._links, self._standings = standings[centre], links, standings
        self._graph = graph = Graph((it.upstream, it.downstream) for it in links)
        above, below = graph.above(centre), graph.below(centre)
        self.above, self.below = self._by_urgency(above - {centre}), self._by_urgency(below - {centre})
        self.cycle = self._by_urgency((above & below) - {centre})
        self.proposals = [
            Proposal(standings[it.upstream], standings[it.downstream], it.evidence)
            for it in suggestions
            if {it.upstream, it.downstream} <= standings.keys()
            and {it.upstream, it.downstream}.isdisjoint((above | below) - {centre})
        ]
        # In a crowd, those that lead to trouble come next after those that have it.
        leading = graph.below(*(it.name for it in self.troubled_above)) & above
        leading |= graph.above(*(it.name for it in self.troubled_below)) & below
        near = neighbourhood(
            graph,
            centre,
            lambda it: (not standings[it].needs_attention, it not in leading, standings[it].urgency),
        )
        self.crowds = near.crowds
        self._draw(near.shown)

    @property
    def troubled_above(self) -> list[Standing]:
        return [it for it in self.above if it.needs_attention]

    @property
    def troubled_below(self) -> list[Standing]:
        return [it for it in self.below if it.needs_attention]

    @property
    def worst_above(self) -> Standing | None:
        """Only while the centre may be waiting: beside its own outcome, it would read as a cause."""
        if self.centre.state == "error" or self.centre.concern in ("finished", "cancelled", "missed"):
            return None
        return min(self.troubled_above, key=lambda it: it.state != "error", default=None)

    def rows(self) -> list[Row]:
        """The centre's own links. One that several origins agree on is listed once."""
        alike = defaultdict[tuple[object, ...], list[Link]](list)
        for it in self._links:
            if self.centre.name in (it.upstream, it.downstream):
                alike[it.downstream != self.centre.name, it.upstream, it.downstream, it.kind].append(it)
        rows = []
        for _, links in sorted(alike.items()):
            # Runs say nothing of tasks here, so theirs adds only its origin to another's.
            stated = [it for it in links if it.origin != "runs"] or links
            also = [ORIGINS["runs"]] * (len(stated) < len(links))
            for it in stated:
                ends = self._standings[it.upstream], self._standings[it.downstream]
                rows.append(Row(*ends, it, VERBS[it.kind], " and ".join([ORIGINS[it.origin], *also])))
        return rows

    def _by_urgency(self, names: set[ScenarioName]) -> list[Standing]:
        return sorted((self._standings[it] for it in names), key=lambda it: it.urgency)

    def _draw(self, shown: list[ScenarioName]) -> None:
        suggested = [
            Link(it.upstream.name, it.downstream.name, "suggested")
            for it in self.proposals[:MOST_SUGGESTIONS_DRAWN]
        ]
        names = list(
            dict.fromkeys([*shown, *(end for it in suggested for end in (it.upstream, it.downstream))])
        )
        place = {name: at for at, name in enumerate(names)}
        boxes = [self._box(name, set(names)) for name in names]
        found = {
            Arrow(place[it.upstream], place[it.downstream], it.kind)
            for it in (*self._links, *suggested)
            if it.upstream in place and it.downstream in place
        }
        for crowd in self.crowds:
            troubled = sum(self._standings[it].needs_attention for it in crowd.members)
            for name in crowd.beside:
                ends = (len(boxes), place[name]) if crowd.side == "up" else (place[name], len(boxes))
                found.add(Arrow(*ends, "crowd"))
            boxes.append(Box(crowd=crowd, needing_attention=troubled))
        arrows = sorted((it for it in found if it.tail != it.head), key=lambda it: (it.kind != "crowd", it))
        drawing = draw(len(boxes), arrows)
        for at, box in enumerate(boxes):
            box.x, box.y = drawing.corners[at]
            box.has_loop = any(it.tail == it.head == at for it in found)
            box.phrases = _phrases([it for it in arrows if it.head == at], boxes)
        self.lines = [
            Line(it.kind, path, "".join(_phrases([it], boxes)), place[self.centre.name] in it[:2])
            for it, path in zip(arrows, drawing.paths, strict=True)
        ]
        self.boxes = sorted(boxes, key=lambda it: (it.x, it.y))
        self.width, self.height = drawing.width, drawing.height

    def _box(self, name: ScenarioName, drawn: set[ScenarioName]) -> Box:
        more = {}
        for side, steps in ("up", self._graph.up), ("down", self._graph.down):
            folded = {
                it for its in self.crowds if its.side == side and name in its.beside for it in its.members
            }
            more[side] = len(steps[name] - drawn - folded)
        return Box(self._standings[name], more_up=more["up"], more_down=more["down"])


def _phrases(arrows: list[Arrow], boxes: list[Box]) -> list[str]:
    titles = defaultdict[str, list[str]](list)
    for it in arrows:
        if (standing := boxes[it.tail].standing) and it.kind in PHRASES:
            titles[it.kind].append(standing.title)
    return [PHRASES[kind].format(plain(listing(its, len(its)))) for kind, its in titles.items()]
