"""Places the boxes of the map from left to right, and draws the arrows between them. All is in pixels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from analytics.graph.layout import LAYER_GAP, layout

WIDTH, HEIGHT = 196, 90  # of a box, as in map.css
ROW, MARGIN = 104, 20
NARROWEST, WIDEST, ROOM = 248, 320, 992  # a column, and all but the last on a screen of 1,280
APART = 14
Point = tuple[float, float]


class Arrow(NamedTuple):
    tail: int
    head: int
    kind: str


@dataclass(frozen=True, slots=True)
class Drawing:
    corners: list[tuple[int, int]]  # the top left of each box
    paths: list[str]  # of each arrow
    width: int
    height: int


def draw(count: int, arrows: Sequence[Arrow]) -> Drawing:
    """An arrow that closes a cycle points from right to left."""
    order = _in_order(count, arrows)
    place = {box: at for at, box in enumerate(order)}
    edges = [(it.tail, it.head) if place[it.tail] < place[it.head] else (it.head, it.tail) for it in arrows]
    parents = [sorted({left for left, right in edges if right == box}) for box in range(count)]
    placed = layout(parents, _levels(order, parents))
    column = min(max(ROOM / max(len(placed.layers) - 1, 1), NARROWEST), WIDEST)

    def point(x: float, y: float) -> Point:
        return MARGIN + x / (1 + LAYER_GAP) * column, MARGIN + y * ROW

    corners = [point(x, y) for x, y in zip(placed.x, placed.y, strict=True)]
    routes = {edge: [point(*it) for it in its] for edge, its in placed.routes.items()}
    # Each kind of arrow has a place of its own on the side of a box, so that the heads do not overlap.
    sides = defaultdict[tuple[int, bool], dict[tuple[str, bool], float]](dict)
    for arrow, (left, right) in zip(arrows, edges, strict=True):
        sort = arrow.kind, arrow.tail == left
        sides[left, True][sort], sides[right, False][sort] = corners[right][1], corners[left][1]

    def port(box: int, on_its_right: bool, sort: tuple[str, bool]) -> Point:
        its = sides[box, on_its_right]
        place = sorted(its, key=lambda it: (its[it], it)).index(sort) - (len(its) - 1) / 2
        return corners[box][0] + WIDTH * on_its_right, corners[box][1] + HEIGHT / 2 + APART * place

    paths = []
    for arrow, (left, right) in zip(arrows, edges, strict=True):
        sort = arrow.kind, arrow.tail == left
        passing = [
            (x + side, y + HEIGHT / 2) for x, y in routes.get((left, right), ()) for side in (0, WIDTH)
        ]
        points = [port(left, True, sort), *passing, port(right, False, sort)]
        paths.append(_path(points if arrow.tail == left else points[::-1]))
    every = [*corners, *(it for its in routes.values() for it in its)]
    return Drawing(
        [(round(x), round(y)) for x, y in corners],
        paths,
        round(max(x for x, _ in every) + WIDTH + MARGIN),
        round(max(y for _, y in every) + HEIGHT + MARGIN),
    )


def _in_order(count: int, arrows: Sequence[Arrow]) -> list[int]:
    """Upstream first. A cycle is opened where the fewest triggers then point backwards."""
    order: list[int] = []
    left = set(range(count))

    def waiting_on(box: int) -> tuple[int, int, int]:
        kinds = [it.kind for it in arrows if it.head == box and it.tail in left]
        return kinds.count("trigger"), len(kinds), box

    while left:
        ready = sorted(left - {it.head for it in arrows if it.tail in left})
        order += ready or [min(_on_cycles(left, arrows), key=waiting_on)]
        left -= set(order)
    return order


def _on_cycles(boxes: set[int], arrows: Sequence[Arrow]) -> set[int]:
    """Without those that only follow from a cycle."""
    while (leading_on := {it.tail for it in arrows if it.tail in boxes and it.head in boxes}) != boxes:
        boxes = leading_on
    return boxes


def _levels(order: list[int], parents: list[list[int]]) -> list[int]:
    """Each box is as near to what it feeds as it can be, which keeps the arrows short."""
    levels = [0] * len(order)
    for box in order:
        levels[box] = max((levels[it] + 1 for it in parents[box]), default=0)
    for box in reversed(order):
        children = [levels[it] for it in order if box in parents[it]]
        if children and len(children) >= len(parents[box]):
            levels[box] = min(children) - 1
    return levels


def _path(points: list[Point]) -> str:
    """It ends in a short straight piece, on which the arrowhead sits squarely."""
    (x, y), way = points[-1], 1 if points[-1][0] > points[0][0] else -1
    curves = (
        f"C{(x0 + x1) / 2:.0f} {y0:.0f} {(x0 + x1) / 2:.0f} {y1:.0f} {x1:.0f} {y1:.0f}"
        for (x0, y0), (x1, y1) in pairwise([*points[:-1], (x - 10 * way, y)])
    )
    return f"M{points[0][0]:.0f} {points[0][1]:.0f}{''.join(curves)}h{2 * way}"
