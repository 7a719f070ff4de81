"""The order that dbt kept among the nodes that it ran, which is more than the manifest lists."""

from collections.abc import Collection, Iterator

from monitor.documents.levels import levels
from monitor.lib.refusals import check_size

Graph = dict[str, set[str]]  # each node's parents


def kind(unique_id: str) -> str:
    return unique_id.partition(".")[0]


def dbt_graph(parent_map: dict[str, list[str]], nodes: Collection[str], command: str) -> Graph:
    """The whole project's graph under that command. `nodes` are the ids in the manifest's `nodes`."""
    graph: Graph = {parent: set() for parents in parent_map.values() for parent in parents}
    for node, parents in parent_map.items():
        graph[node] = set() if command == "clone" or kind(node) == "operation" else set(parents)
    if command == "build":
        _add_test_edges(graph, nodes)
    _put_unit_tests_first(graph, blocking=command == "build")
    return graph


def among(graph: Graph, ran: Collection[str]) -> Graph:
    """The graph of the nodes that ran. The order holds across those that did not."""
    nearest: Graph = {}
    needed = set(ran)
    order = list(levels(graph))
    for node in reversed(order):
        if node in needed:
            needed |= graph[node]
    edges = 0
    for node in order:
        if node in needed:
            nearest[node] = set()
            for parent in graph[node]:
                nearest[node] |= {parent} if parent in ran else nearest[parent]
            edges += len(nearest[node]) if node in ran else 0
            check_size(0, edges)
    return {node: nearest.get(node, set()) for node in ran}


def add_hooks(graph: Graph, hooks: list[str]) -> None:
    """Hooks, given in running order, run one by one: before every root, or after every leaf."""
    starts = [hook for hook in hooks if "-on-run-end-" not in hook]
    ends = [hook for hook in hooks if "-on-run-end-" in hook]
    for chain in starts, ends:
        for position, hook in enumerate(chain):
            graph[hook] = {chain[position - 1]} if position else set()
    if starts:
        for node, parents in graph.items():
            if not parents and node not in hooks:
                parents.add(starts[-1])
    if ends:
        graph[ends[0]] = set(graph).difference(ends, *graph.values())


def _add_test_edges(graph: Graph, nodes: Collection[str]) -> None:
    """A test precedes every node that has all of the test's parents as ancestors.

    Only the first such nodes get an edge, as the rest come after them anyway.
    """
    order = [node for node in levels(graph) if kind(node) not in ("test", "unit_test")]
    order.reverse()
    # Sets of nodes are bits. Descendants come first in `order`, so a set's highest bit is an earliest node.
    bit = {node: position for position, node in enumerate(order)}
    below = dict.fromkeys(order, 0)
    gated = 0
    for node in order:
        itself = 1 << bit[node]
        gated |= itself if node in nodes else 0
        for parent in graph[node] & below.keys():
            below[parent] |= below[node] | itself

    def first_nodes(tested: frozenset[str]) -> Iterator[str]:
        remaining = gated
        for parent in tested:
            remaining &= below.get(parent, 0)
        while remaining:
            node = order[remaining.bit_length() - 1]
            yield node
            remaining &= ~(below[node] | 1 << bit[node])

    tests: dict[frozenset[str], set[str]] = {}
    for node, parents in graph.items():
        if kind(node) == "test" and parents:
            tests.setdefault(frozenset(parents), set()).add(node)
    for tested, its_tests in tests.items():
        for node in first_nodes(tested):
            graph[node] |= its_tests


def _put_unit_tests_first(graph: Graph, blocking: bool) -> None:
    """The manifest puts a unit test after its model, but it needs only the model's parents."""
    tested = {node: graph[node] for node in graph if kind(node) == "unit_test"}
    for unit_test, models in tested.items():
        graph[unit_test] = set().union(*(graph[model] for model in models))
    for unit_test, models in tested.items() if blocking else ():
        for model in models - graph[unit_test]:
            graph[model].add(unit_test)
