"""Places the nodes of a layered graph, in time linear in its edges however long they are."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil, sqrt

FEWEST_ROWS = 24
LAYER_GAP = 0.3  # in columns
BEND_HEIGHT = 0.4  # in rows
MOST_BENDS = 400

Edge = tuple[int, int]  # a parent and its child


@dataclass(frozen=True, slots=True)
class Layout:
    """In columns and rows. Two nodes are a whole column or a whole row apart."""

    x: list[float]
    y: list[float]
    layers: list[tuple[int, float, int]]  # its level, its first column, and how many nodes it has
    routes: dict[Edge, list[tuple[float, float]]]  # where a long edge passes between the nodes in its way


def layout(parents: list[list[int]], levels: list[int], important: Iterable[Edge] = ()) -> Layout:
    """Where there are too many long edges to make room for, only the `important` ones get it."""
    count, distinct = len(parents), sorted(set(levels))
    rank_of = {level: rank for rank, level in enumerate(distinct)}
    ranks, parents = [rank_of[level] for level in levels], [its.copy() for its in parents]
    bends = _add_bends(parents, ranks, important)
    layers: list[list[int]] = [[] for _ in distinct]
    children: list[list[int]] = [[] for _ in parents]
    for node, its_parents in enumerate(parents):
        layers[ranks[node]].append(node)
        for parent in its_parents:
            children[parent].append(node)
    sizes = [sum(node < count for node in layer) for layer in layers]
    # A very wide level wraps into several columns, or it would be one line too long to see.
    columns = [ceil(size / max(FEWEST_ROWS, 2.5 * sqrt(count))) for size in sizes]
    heights = [(1 if node < count else BEND_HEIGHT) / columns[rank] for node, rank in enumerate(ranks)]
    y = [0.0] * len(parents)
    both = [above + below for above, below in zip(parents, children, strict=True)]
    for neighbours, sweep in (parents, layers), (children, layers[::-1]), (both, layers):
        for layer in sweep:
            _place(layer, neighbours, heights, y)
    firsts = list(accumulate((width + LAYER_GAP for width in columns), initial=0.0))
    x = [firsts[rank] for rank in ranks]
    for layer, width in zip(layers, columns, strict=True):
        for position, node in enumerate(node for node in layer if node < count):
            x[node] += position % width
    top = min(y, default=0)
    return Layout(
        x[:count],
        [row - top for row in y[:count]],
        list(zip(distinct, firsts, sizes, strict=False)),
        {edge: [(x[bend], y[bend] - top) for bend in its] for edge, its in bends.items()},
    )


def _add_bends(
    parents: list[list[int]], ranks: list[int], important: Iterable[Edge]
) -> dict[Edge, list[int]]:
    """Leads long edges through thin nodes, which it appends. The edges of one parent share theirs."""
    every = ((parent, child) for child, its_parents in enumerate(parents) for parent in its_parents)
    long_edges = _long_edges(every, ranks) or _long_edges(important, ranks)
    chains: defaultdict[int, list[int]] = defaultdict(list)
    bends = {}
    for parent, child in long_edges:
        chain, length = chains[parent], ranks[child] - ranks[parent] - 1
        while len(chain) < length:
            parents.append([chain[-1] if chain else parent])
            ranks.append(ranks[parent] + len(chain) + 1)
            chain.append(len(parents) - 1)
        parents[child] = [chain[length - 1] if it == parent else it for it in parents[child]]
        bends[parent, child] = chain[:length]
    return bends


def _long_edges(edges: Iterable[Edge], ranks: list[int]) -> list[Edge]:
    """Empty if they would need too many bends."""
    found, needed = [], 0
    for parent, child in edges:
        if (skipped := ranks[child] - ranks[parent] - 1) > 0:
            found.append((parent, child))
            if (needed := needed + skipped) > MOST_BENDS:
                return []
    return found


def _place(layer: list[int], neighbours: list[list[int]], heights: list[float], y: list[float]) -> None:
    """Sorts the layer by where its nodes' neighbours are, and puts each as near to them as it fits."""
    row_of = y.__getitem__
    wanted = {
        node: sum(map(row_of, its)) / len(its) if (its := neighbours[node]) else y[node] for node in layer
    }
    layer.sort(key=wanted.__getitem__)
    gaps = [(heights[above] + heights[below]) / 2 for above, below in pairwise(layer)]
    for node, row in zip(layer, spaced([wanted[node] for node in layer], gaps), strict=True):
        y[node] = row


def spaced(wanted: list[float], gaps: list[float]) -> list[float]:
    """The positions nearest to those wanted, in their order and the gaps apart: crowds move as one block."""
    offsets = list(accumulate(gaps, initial=0.0))
    blocks: list[tuple[float, int]] = []
    for value, offset in zip(wanted, offsets, strict=True):
        total, count = value - offset, 1
        while blocks and blocks[-1][0] * count > total * blocks[-1][1]:
            earlier_total, earlier_count = blocks.pop()
            total, count = total + earlier_total, count + earlier_count
        blocks.append((total, count))
    bases = (total / count for total, count in blocks for _ in range(count))
    return [base + offset for base, offset in zip(bases, offsets, strict=True)]
