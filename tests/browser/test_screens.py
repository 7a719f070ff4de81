"""The Dashboard, Stats, Task statistics and the Visualization, on the demo's data."""

import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.builders import at, attempt, since_start, task
from tests.processes import until


def traces(page, chart):
    page.wait_for_function(f"() => Boolean(document.getElementById('{chart}')?.on)")
    return page.evaluate(f"document.getElementById('{chart}').data.map(trace => trace.name)")


def drag(page, selector, by):
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(selector).bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 110)
    page.mouse.down()
    page.mouse.move(box["x"] + 200 + by, box["y"] + 110, steps=4)
    page.mouse.up()


@pytest.fixture
def latest(tasker, server):
    """The address of an example's latest run, and the id of one of its tasks."""

    def find(scenario, name=None):
        run = tasker.sql(
            "SELECT r.id, t.id FROM monitor_run r JOIN monitor_scenario s ON s.id = scenario_id"
            " JOIN monitor_task t ON t.run_id = r.id JOIN monitor_namedtask n ON n.id = named_task_id"
            " WHERE s.name = %s AND n.name = coalesce(%s, n.name) ORDER BY listed_at DESC LIMIT 1",
            *(scenario, name),
        )
        return run[0]

    return find


def test_the_dashboard_filters_zooms_and_narrows_to_a_run(console):
    console.get_by_role("link", name="Dashboard", exact=True).click()
    assert {"runs", "running", "ready but waiting", "CPU"} <= set(traces(console, "parallelism-chart"))
    console.locator("#chip-success").click()
    expect(console.locator("#tasks tbody tr").first).to_contain_text("Warning")
    console.get_by_role("link", name="Clear the filter").click()
    expect(console.locator("#tasks")).to_have_count(0)

    console.get_by_label("Parallelism of").select_option("connection:dwh")
    console.wait_for_function(
        "() => Math.max(...document.getElementById('parallelism-chart').data[0].y) === 2"
    )
    drag(console, "#parallelism-chart", 200)
    expect(console).to_have_url(re.compile("part=connection.*from=.*to="))
    console.go_back()
    expect(console.locator("#reset-zoom")).to_have_count(0)
    expect(console.get_by_label("Parallelism of")).to_have_value("connection:dwh")

    console.goto("/?runs=all")
    console.locator("#runs").get_by_role("link", name="log_rollups example").click()
    expect(console.locator(".findings")).to_contain_text("Lower the limit to 5")
    expect(
        console.locator("#parallelism-chart .shapelayer, #parallelism-chart .layer-below").get_by_text(
            "Overload"
        )
    ).to_be_visible()


def test_from_a_slowdown_to_its_task_and_the_csv(console):
    console.get_by_role("link", name="Stats").click()
    console.get_by_label("Scenario", exact=True).select_option("examples:nightly_warehouse")
    expect(console.locator(".answer")).to_contain_text(re.compile(r"Slower: \+\d+% since .* with version 7"))
    assert {"duration", "trend", "processing"} <= set(traces(console, "trend-chart"))
    expect(console.locator("#run-stats tbody tr")).to_have_count(60)
    with console.expect_download() as download:
        console.get_by_role("link", name="Download CSV").click()
    assert len(Path(download.value.path()).read_text().splitlines()) == 61
    console.locator(".culprits").get_by_role("link", name="fact_sales").click()
    expect(console.locator("#verdict")).to_contain_text("Its work over time. Slower")
    console.get_by_label("Days of history").select_option("14")
    expect(console.locator("#task-history tbody tr")).to_have_count(14)
    assert traces(console, "task-chart") == ["work", "retry", "wait", "start"]


def test_a_choice_made_while_the_scripts_load_is_not_lost(console):
    held = []
    console.route("**/js/stats*.js", lambda route: held.append(route))
    console.goto("/stats/?scenario=examples:billing", wait_until="commit")
    console.get_by_label("Scenario", exact=True).select_option("examples:nightly_warehouse")
    held.pop().continue_()
    expect(console).to_have_title(re.compile("nightly_warehouse"))


def test_a_click_made_while_the_scripts_load_is_not_lost(console, latest):
    held = []
    console.route("**/js/actions*.js", lambda route: held.append(route))
    console.goto(f"/runs/{latest('billing')[0]}/", wait_until="commit")
    console.get_by_role("button", name="Add a note").click()
    until(lambda: console.title() and held)  # a call to the browser lets its requests in
    held.pop().continue_()
    expect(console.get_by_role("dialog")).to_be_visible()


def test_the_graph_pans_finds_folds_narrows_and_opens_the_panel(console, latest):
    console.goto(f"/runs/{latest('nightly_warehouse')[0]}/")
    console.get_by_role("link", name="Visualization").click()
    expect(console.locator(".node")).to_have_count(22)
    expect(console.locator("#shape")).to_have_text("6 levels deep, and 8 tasks wide at level 0")
    expect(console.locator(".node.on-path", has_text="refresh_dashboards")).to_be_visible()
    drag(console, "#graph-frame", 500)
    expect(console.locator(".node", has_text="refresh_dashboards")).to_have_count(0)
    expect(console.locator("#panel")).to_have_count(0)

    console.get_by_role("link", name="Fold groups").click()
    expect(console.locator(".node")).to_have_count(6)
    console.locator(".node.folded", has_text="model").click()
    expect(console.locator(".node")).to_have_count(9)
    console.get_by_role("link", name="Unfold all").click()
    expect(console.locator(".node")).to_have_count(22)

    console.get_by_label("Find tasks in the graph").fill("mart_")
    expect(console.locator(".node.found")).to_have_count(3)
    console.locator(".node", has_text="fact_sessions").click()
    expect(console.locator("#panel h2")).to_have_text("fact_sessions")
    console.get_by_role("link", name="Descendants").click()
    expect(console.locator(".node")).to_have_count(3)
    console.get_by_role("link", name="Ancestors").click()
    expect(console.locator("#narrowed")).to_have_text("fact_sessions and its 5 ancestors")
    console.get_by_role("link", name="Task statistics").click()
    expect(console.locator("#criticality")).to_contain_text("of 60 runs")


def test_a_task_is_found_among_thousands(console, tasker):
    tasks = [
        task(f"t{n}", (n // 100, n // 100 + 1), after=f"t{n - 100}" if n >= 100 else "") for n in range(3000)
    ]
    console.goto(f"/runs/{tasker.store(*tasks, scenario='thousands')}/graph/")
    expect(console.locator(".graph-note")).to_contain_text("zoom in")
    console.get_by_label("Find tasks in the graph").fill("t2718")
    console.keyboard.press("Enter")
    expect(console.locator("#panel h2")).to_have_text("t2718")
    expect(console.locator(".node.chosen")).to_be_in_viewport()
    assert console.locator(".node").count() < 300


def test_markup_stays_text_on_every_chart(console, tasker):
    name, start = '<a href="/x">%{x}</a><img src=x onerror="throw 1"><!--</script>', since_start(days=70)
    tries = attempt(start, start + 9, "error", message=name), (start + 10, start + 20)
    run = tasker.store(
        task(name, *tries, group=name), task("b", (start, start + 1), group=name), scenario=name, key=name
    )
    headers = {
        "X-CSRFToken": next(it["value"] for it in console.context.cookies() if it["name"] == "csrftoken")
    }
    sample = {"source": name, "series": name, "unit": name[:30], "value": 1, "at": at(start + 5)}
    assert console.request.post("/api/v1/samples/", data=[sample], headers=headers).ok
    ((task_id,),) = tasker.sql("SELECT min(id) FROM monitor_task WHERE run_id = %s", run)
    across = f"/?from={at(start)}&to={at(start + 20)}"
    for address in (
        across,
        f"/?run={run}",
        f"/stats/?{urlencode({'scenario': name})}",
        f"/stats/tasks/{task_id}/",
    ):
        console.goto(address)
        console.locator(".chart .point").first.scroll_into_view_if_needed()
        console.locator(".chart .point").first.hover(force=True)
        expect(console.locator(".hovertext")).to_contain_text('<a href="/x">%{x}</a>')
        assert console.locator("main img, main a[href='/x'], .chart a").count() == 0
    console.goto(f"/runs/{run}/graph/?fold=1")
    console.locator(".node.folded").click()
    expect(console.locator(".node span", has_text="onerror")).to_have_text(name)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_screen_has_a_serious_accessibility_fault(console, latest, scheme):
    console.emulate_media(color_scheme=scheme)
    run, failed = latest("billing", "post_to_ledger")
    addresses = [
        *("/?chip=error", f"/monitor/?run={run}&task={failed}&path=1", f"/runs/{run}/", "/import/"),
        *(f"/runs/{run}/graph/?task={failed}", f"/runs/{latest('log_rollups')[0]}/parallelism/"),
        *("/stats/?scenario=billing&days=14", f"/stats/tasks/{failed}/?days=14", "/stats/bottlenecks/"),
        *("/scenarios/", "/sources/", f"/runs/{run}/whatif/?limit=2", f"/runs/{run}/compare/"),
        *("/alerts/", "/accounts/tokens/", "/sla/", "/sla/deadline/?scenario=billing", "/sla/deliveries/9/"),
    ]
    faults = []
    for address in addresses:
        console.goto(address)
        expect(console.get_by_text("Drawing…")).to_have_count(0)
        for violation in Axe().run(console).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                faults += [(address, violation["id"], node["html"][:120]) for node in violation["nodes"][:2]]
    assert faults == []


def test_a_double_click_makes_one_token_and_shows_it(console):
    console.goto("/accounts/tokens/")
    console.get_by_label("What it is for").fill("clicked twice")
    twice = "it => { it.requestSubmit(); setTimeout(() => it.requestSubmit()) }"
    console.locator("form.beside").evaluate(twice)
    expect(console.locator("#secret")).to_contain_text("tasker_")
    expect(console.get_by_role("button", name="Revoke clicked twice")).to_have_count(1)
