"""Changes that another process stores, on pages that stay open."""

import re

import pytest
from playwright.sync_api import expect

from tests.builders import attempt, since_start, task

CHART = "document.querySelector('.timeline-chart')"


def open_live(page, address):
    page.goto(address)
    expect(page.locator("#live-status")).to_have_text("Live")
    page.evaluate("window.notReloaded = true")


def test_the_dashboard_follows_a_run_from_its_start_to_its_failure(console, tasker):
    open_live(console, "/")
    start = since_start(minutes=1)
    run = tasker.store(task("ship", (start,)), scenario="live dashboard")
    expect(console.locator(f"#line-{run}")).to_contain_text("Running")
    console.locator(f"#line-{run} .run-name").focus()
    failed = attempt(start, start + 30, "error", message="the ship has sailed")
    tasker.store(task("ship", failed), scenario="live dashboard", state="error")
    expect(console.locator(f"#line-{run}")).to_contain_text("ship failed")
    expect(console.locator(f"#line-{run} .run-name")).to_be_focused()
    assert console.evaluate("window.notReloaded")
    console.locator("#errors tr", has_text="the ship has sailed").get_by_role(
        "link", name="ship", exact=True
    ).click()
    expect(console.locator("#panel pre")).to_have_text("the ship has sailed")


def test_the_monitor_and_its_panel_keep_scroll_focus_and_what_is_typed(console, tasker):
    start = since_start(minutes=1)
    others = [task(f"t{n:02}", (start, start + 1)) for n in range(40)]
    run = tasker.store(
        *others, task("slow", (start,), after=" ".join(it["name"] for it in others)), scenario="live monitor"
    )
    open_live(console, f"/monitor/?run={run}")
    console.get_by_role("link", name="slow", exact=True).click()
    expect(console.locator("#panel header")).to_contain_text("Running")
    console.get_by_label("Iteration", exact=True).press_sequentially("half typ")
    scrolls = (
        "[scrollY, document.getElementById('panel').scrollTop, document.getElementById('run-rows').scrollTop]"
    )
    console.evaluate(
        "scrollTo(0, 30); panel.scrollTop = 50; document.getElementById('run-rows').scrollTop = 90"
    )
    tasker.store(
        task("slow", attempt(start, start + 40, "warning", message="a bit slow")), scenario="live monitor"
    )
    expect(console.locator("#panel pre")).to_have_text("a bit slow")
    expect(console.locator("#chip-success")).to_contain_text("1 warning")
    expect(console.get_by_label("Iteration", exact=True)).to_be_focused()
    expect(console.get_by_label("Iteration", exact=True)).to_have_value("half typ")
    assert console.evaluate(scrolls) == [30, 50, 90]


def test_the_run_page_gains_its_timeline_and_keeps_its_zoom(console, tasker):
    run, start = tasker.store(task("a"), task("b", after="a"), scenario="live run"), since_start(minutes=2)
    open_live(console, f"/runs/{run}/?zoom=5_50")
    expect(console.locator("#diagnosis")).to_contain_text("has not started")
    tasker.store(task("a", (start,)), scenario="live run")
    console.wait_for_function(f"() => {CHART}?.data?.some(trace => trace.name === 'path running')")
    console.get_by_label("Show slack").check()
    tasker.store(task("a", (start, start + 20)), task("b", (start + 20, start + 60)), scenario="live run")
    expect(console.locator("#diagnosis")).to_contain_text("Finished in 1 min")
    console.wait_for_function(
        f"() => {CHART}.data.find(trace => trace.name === 'path finished')?.x.length === 2"
    )
    expect(console.get_by_label("Show slack")).to_be_checked()
    assert console.evaluate(f"[{CHART}.layout.xaxis.range, window.notReloaded]") == [[5, 50], True]


def test_the_graph_recolours_where_it_stands(console, tasker):
    start = since_start(minutes=1)
    run = tasker.store(task("a", (start,)), task("b", after="a"), scenario="live graph")
    open_live(console, f"/runs/{run}/graph/")
    console.get_by_role("button", name="Zoom in").click()
    expect(console.locator(".nodes")).to_have_attribute("style", re.compile(r"scale\(1.5\)"))
    view = console.locator(".nodes").get_attribute("style")
    tasker.store(task("a", (start, start + 5)), task("b", (start + 5,)), scenario="live graph")
    expect(console.locator(".node.running")).to_have_text("b")
    expect(console.locator(".nodes")).to_have_attribute("style", view)


def test_a_lost_socket_is_shown_and_caught_up_on_return(console, tasker):
    sockets, state = [], {"down": False}

    def relay(socket):
        sockets.append(socket)
        socket.close() if state["down"] else socket.connect_to_server()

    console.route_web_socket(re.compile("/live/"), relay)
    console.route("**/monitor/*", lambda route: route.abort() if state["down"] else route.continue_())
    run = tasker.store(task("before", (0, 1)), scenario="live outage")
    open_live(console, f"/monitor/?run={run}")
    state["down"] = True
    sockets[0].close()
    expect(console.locator("#live-status")).to_contain_text("Reconnecting")
    tasker.store(task("meanwhile", (1, 2)), scenario="live outage")
    expect(console.locator("#task-rows")).not_to_contain_text("meanwhile")
    state["down"] = False
    expect(console.locator("#task-rows")).to_contain_text("meanwhile")
    expect(console.locator("#live-status")).to_have_text("Live")


def test_a_page_whose_sign_in_has_ended_goes_to_sign_in(console, tasker):
    open_live(console, "/")
    tasker.sql("DELETE FROM django_session; NOTIFY tasker_runs, '1'")
    expect(console).to_have_url(re.compile("/accounts/login/"))


@pytest.mark.parametrize("address", ["/", "/monitor/"])
def test_refreshing_leaves_nothing_behind(console, address):
    open_live(console, address)
    console.wait_for_function("() => !document.querySelector('.chart > p')")
    tools = console.context.new_cdp_session(console)
    refresh = """async (times) => {
        const main = document.querySelector('script[src$="live/main.js"]').src;
        const page = await import(main.replace("main.js", "page.js"));
        while (times--) await page.refresh(1).then(() => new Promise(requestAnimationFrame));
    }"""

    def counters(times):
        console.evaluate(refresh, times)
        # A refresh of the page's own may be under way, with a whole copy of the content.
        counts = []
        for _ in range(5):
            tools.send("HeapProfiler.collectGarbage")
            counts.append(tools.send("Memory.getDOMCounters"))
        return min(counts, key=lambda it: it["nodes"])

    before, after = counters(3), counters(25)
    assert after["nodes"] - before["nodes"] < 100
    assert after["jsEventListeners"] - before["jsEventListeners"] < 20


def test_a_change_of_zone_in_another_tab_reaches_the_whole_page(console, tasker):
    open_live(console, "/alerts/")
    other = console.context.new_page()
    for zone in "Asia/Tokyo", "UTC":
        other.goto("/accounts/preferences/")
        other.get_by_label("Show times in").select_option(zone)
        with other.expect_navigation():
            other.locator("form:has(select) button").click()
        tasker.sql("NOTIFY tasker_runs, '*'")
        expect(console.locator("#zone")).to_have_text(f"Times in {zone}")
