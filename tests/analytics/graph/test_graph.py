from itertools import combinations, pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.graph.folding import fold
from analytics.graph.layout import layout, spaced
from monitor.analysis.relatives import with_ancestors, with_descendants
from monitor.documents.levels import levels
from tests.builders import save, scheduling_of, task, text_of


@st.composite
def graphs(draw):
    names = [f"t{n}" for n in range(draw(st.integers(1, 12)))]
    tasks = [
        task(
            name,
            after=" ".join(draw(st.sets(st.sampled_from(names[:at]), max_size=3)) if at else ()),
            group=draw(st.sampled_from("pqr")),
        )
        for at, name in enumerate(names)
    ]
    return scheduling_of(*tasks).run


def level_of(run):
    return levels({name: it.parents for name, it in run.tasks.items()})


@given(graphs())
def test_ancestors_and_descendants_are_what_a_walk_reaches(run):
    def reaches(child, name):
        return child == name or any(reaches(parent, name) for parent in run.tasks[child].parents)

    for name in run.tasks:
        assert with_ancestors(run.parents, [name]) == {other for other in run.tasks if reaches(name, other)}
        assert with_descendants(run.parents, [name]) == {other for other in run.tasks if reaches(other, name)}


@given(graphs(), st.sets(st.sampled_from("pqr")))
def test_folding_keeps_every_task_and_edge_and_no_two_nodes_overlap(run, groups):
    graph = fold(run.tasks.values(), groups, level_of(run))
    node_of = {it.name: node for node, members in enumerate(graph.nodes) for it in members}
    assert sorted(it.name for members in graph.nodes for it in members) == sorted(run.tasks)
    edges = {(parent, node) for node, parents in enumerate(graph.parents) for parent in parents}
    every = {(node_of[parent], node_of[name]) for name, it in run.tasks.items() for parent in it.parents}
    assert edges == {(a, b) for a, b in every if a != b}
    placed = layout(graph.parents, graph.levels)
    for a, b in combinations(range(len(graph.nodes)), 2):
        assert max(abs(placed.x[a] - placed.x[b]), abs(placed.y[a] - placed.y[b])) > 0.999
    assert all(placed.x[a] != placed.x[b] for a, b in edges)
    if not groups:
        assert all(placed.x[a] < placed.x[b] for a, b in edges)
        for (x, y), node in product(
            (bend for bends in placed.routes.values() for bend in bends), node_of.values()
        ):
            assert x != placed.x[node] or abs(y - placed.y[node]) > 0.69, "an edge passes behind a node"


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4))
def test_no_other_spacing_is_nearer(wanted):
    def cost(rows):
        return sum((row - it) ** 2 for row, it in zip(rows, wanted, strict=True))

    rows = spaced(wanted, [1] * (len(wanted) - 1))
    assert all(below - above > 0.999 for above, below in pairwise(rows))
    grid = combinations([half / 2 for half in range(-4, 11)], len(wanted))
    assert cost(rows) <= 1e-9 + min(cost(it) for it in grid if all(b - a >= 1 for a, b in pairwise(it)))


def test_a_very_wide_level_wraps():
    placed = layout([[], *([0] for _ in range(3000))], [0, *[1] * 3000])
    assert max(placed.y) < 150
    assert len({(x, round(y)) for x, y in zip(placed.x, placed.y, strict=True)}) > 2990


@pytest.fixture
def run(db):
    return save(
        task("a", (0, 9)),
        task("b1", (9, 20), after="a", group="b"),
        task("b2", (9, 12, "error"), after="a", group="b", retry_limit=1),
        task("c", after="b2"),
        task("d", (20, 30), after="b1"),
    )


def nodes(client, run, **query):
    data = client.get(f"/runs/{run.row.id}/graph/", query).context["drawing"].data
    return {node[1]: node[2] for node in data["nodes"]}, [
        at is not None and data["nodes"][at][1] for at in data["path"]
    ]


def test_the_page_gives_states_the_path_and_the_shape(viewer, run):
    states = {"a": "finished", "b1": "finished", "b2": "error", "c": "blocked", "d": "finished"}
    assert nodes(viewer, run) == (states, ["a", "b1", "d"])
    assert nodes(viewer, run, task=run.task_ids["b2"], path=1)[1] == ["a", "b2"]
    assert "3 levels deep, and 2 tasks wide at level 1" in text_of(viewer.get(f"/runs/{run.row.id}/graph/"))


def test_a_folded_group_shows_its_worst_state_and_the_address_narrows(viewer, run):
    assert nodes(viewer, run, fold=1) == nodes(viewer, run, group="b")
    assert nodes(viewer, run, fold=1)[0]["b"] == "error"
    assert "b1" in nodes(viewer, run, fold=1, group="b")[0]
    assert list(nodes(viewer, run, ancestors=run.task_ids["c"])[0]) == ["a", "b2", "c"]
    assert list(nodes(viewer, run, descendants=run.task_ids["b1"])[0]) == ["b1", "d"]
    assert len(nodes(viewer, run, ancestors="x", descendants=0, task=10**9)[0]) == 5


def test_a_folded_group_and_the_legend_say_blocked(viewer):
    below = [task(name, after="a", group="below") for name in "bc"]
    run = save(task("a", (0, 9, "error"), retry_limit=1), *below)
    assert nodes(viewer, run, fold=1)[0] == {"a": "error", "below": "blocked"}
    assert viewer.get(f"/runs/{run.row.id}/graph/").context["drawing"].states == ["blocked", "error"]


def test_unknown_dependencies_are_not_drawn_as_absent(viewer):
    run = save(task("a", (0, 1)), dependencies_known=False)
    assert "does not say which task waits for which" in text_of(viewer.get(f"/runs/{run.row.id}/graph/"))
