import random
from itertools import combinations

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from analytics.map.drawing import HEIGHT, WIDTH, Arrow, draw
from analytics.map.neighbourhood import Graph, neighbourhood
from monitor.lib import cache
from monitor.models import ScenarioLink
from tests.builders import HOUR, save, since_start, task, text_of

DAY = 24 * HOUR


def ran(name, *upstream, ago=HOUR, outcome="finished", **more):
    start = since_start(seconds=ago)
    work = task("work", (start, start + 60, outcome), retry_limit=1)
    links = {"triggered_by": [{"scenario": it} for it in upstream]} if upstream else {}
    return save(work, scenario=name, key=str(ago), **links, **more)


def page(client, name, **more):
    return client.get("/map/", {"scenario": f"default:{name}", **more})


def columns(reply):
    return {it.standing.title: it.x for it in reply.context["map"].boxes if it.standing}


def test_it_opens_on_the_scenario_that_most_needs_attention(viewer, watch):
    assert "No scenarios are linked yet" in text_of(viewer.get("/map/"))
    ran("alone", outcome="error")
    ran("ingest", "vendor", outcome="error", owners=["platform"])
    ran("shop", inside={"scenario": "report", "task": "work"})
    assert viewer.get("/map/")["Location"] == "/map/?scenario=default%3Aingest"
    waiting = task("work", (since_start(hours=1),), waits_for=[{"scenario": "ingest"}])
    save(waiting, scenario="report", milestones=[{"name": "Sent", "tasks": ["work"], "deadline": "+30m"}])
    watch()
    reply = viewer.get("/map/", follow=True)
    text, x = text_of(reply), columns(reply)
    assert "report is late: Sent was due" in text
    assert "Upstream, ingest failed at" in text
    assert all(it in text for it in ("platform", "Not stored", "Waits for ingest.", "Runs shop inside it"))
    assert x["vendor"] < x["ingest"] == x["shop"] < x["report"]
    assert {it.kind for it in reply.context["map"].lines} == {"trigger", "wait", "inside"}
    assert "No single scenario is called" in text_of(page(viewer, "nobody"))
    assert "vendor is named by a link, but is not stored" in text_of(page(viewer, "vendor"))


def test_a_cycle_and_a_link_to_itself_are_shown(viewer):
    ran("a", "b", "a")
    ran("b", "a")
    reply = page(viewer, "a")
    assert "It is on a cycle with b" in text_of(reply)
    assert "It is linked to itself" in reply.text
    assert len(reply.context["map"].lines) == 2


def test_a_crowd_is_folded_and_listed_in_the_same_number_of_queries(viewer):
    def queries():
        cache.clear()
        with CaptureQueriesContext(connection) as asked:
            page(viewer, "hub")
        return len(asked)

    ran("hub", "feed")
    queries()  # a session's first request asks more
    few = queries()
    for number in range(60):
        ran(f"mart {number:02}", "hub", outcome="error" if number > 52 else "finished")
    assert queries() == few
    reply = page(viewer, "hub")
    assert "55 more downstream 2 need attention" in text_of(reply)
    listed = [
        it.title for at in (1, 2) for it in page(viewer, "hub", more="down1", page=at).context["listed"]
    ]
    assert listed[:2] == ["mart 58", "mart 59"]
    assert len({*listed, *columns(reply)}) == 62
    assert "+59 downstream" in text_of(page(viewer, "mart 00"))


def test_a_link_that_recent_runs_lack_is_left_out(viewer):
    ran("report", "old", ago=9 * DAY)
    for days in range(8, 4, -1):
        ran("report", "new", ago=days * DAY)
    assert columns(page(viewer, "report")).keys() == {"report", "old", "new"}
    ran("report", "new")
    assert columns(page(viewer, "report")).keys() == {"report", "new"}


def test_a_link_is_suggested_from_both_ends_until_it_is_accepted(admin, viewer):
    chance = random.Random(1)
    for day in range(20):
        end = day * DAY + chance.randint(600, 3000)
        save(task("a", (day * DAY, end)), scenario="export", key=str(day))
        save(task("a", (end + 21 + day, end + 900)), scenario="load", key=str(day))
        save(task("a", (day * DAY - 90, day * DAY - 20)), scenario="cron", key=str(day))
    sentence = "export may trigger load, which began within 40 s of its end in 20 of 20 runs."
    for name in "export", "load":
        assert sentence in text_of(reply := page(viewer, name))
        assert (len(reply.context["map"].proposals), "data-accept" in reply.text) == (1, False)
    assert not ScenarioLink.objects.exists()
    assert "data-accept" in page(admin, "load").text
    admin.post("/api/v1/links/", {"upstream": "export", "scenario": "load", "kind": "trigger"})
    assert "may trigger" not in text_of(page(viewer, "load"))


def test_names_stay_text(admin):
    markup = '"><img src=x onerror=alert(1)>'
    ran(f"a{markup}", f"b{markup}", owners=[markup])
    reply = page(admin, f"a{markup}", more="up")
    assert "&lt;img src=x" in reply.text
    assert "<img src=x" not in reply.text


@pytest.mark.parametrize("seed", range(40))
def test_no_boxes_overlap_whatever_the_graph(seed):
    chance = random.Random(seed)
    names = [("default", str(it)) for it in range(chance.choice([2, 10, 60]))]
    pairs = {tuple(chance.sample(names, 2)) for _ in range(len(names) * chance.choice([1, 2, 8]))}
    graph = Graph(pairs)
    near = neighbourhood(graph, names[0], lambda it: it)
    folded = {it for crowd in near.crowds for it in crowd.members}
    assert graph.up[names[0]] | graph.down[names[0]] <= {*near.shown, *folded}
    place = {name: at for at, name in enumerate(near.shown)}
    drawing = draw(
        len(place), [Arrow(place[a], place[b], "trigger") for a, b in pairs if {a, b} <= place.keys()]
    )
    assert len(place) <= 25
    for (x0, y0), (x1, y1) in combinations(drawing.corners, 2):
        assert abs(x0 - x1) >= WIDTH or abs(y0 - y1) >= HEIGHT
