import re

from playwright.sync_api import expect

from tests.builders import ROOT, attempt, task

CHART = "document.querySelector('.timeline-chart')"


def drawn(page):
    page.wait_for_function(f"() => {CHART}.data && Boolean({CHART}.on)")
    return page.evaluate(f"Object.fromEntries({CHART}.data.map(trace => [trace.name, trace.x.length]))")


def test_from_sign_in_through_an_upload_to_a_critical_path(console):
    console.get_by_role("link", name="Import").click()
    console.locator("#folder").set_input_files(ROOT / "examples/dbt")
    expect(console.locator("#chosen li")).to_have_count(2)
    console.get_by_role("button", name="Import").click()
    expect(console.locator("#diagnosis")).to_contain_text("waited 5.3 s for the limit of 4")
    assert drawn(console)["path finished"] > 5

    console.get_by_role("link", name="Tasks in the Monitor").click()
    console.get_by_label("Search tasks").press_sequentially("fct_orders")
    expect(console).to_have_url(re.compile("q=fct_orders"))
    expect(console.get_by_label("Search tasks")).to_be_focused()
    console.locator("#task-rows").get_by_role("link", name="fct_orders", exact=True).click()
    console.get_by_role("button", name="Show critical path").click()
    path = console.get_by_role("table", name="Critical path")
    expect(path.locator(".step th").last).to_have_text("fct_orders")
    expect(path).to_contain_text("the limit of 4, filled by")

    path.locator(".follow").first.click()
    expect(console.locator("#panel h2")).not_to_have_text("fct_orders")
    expect(path).to_be_visible()
    console.go_back()
    expect(console.locator("#panel h2")).to_have_text("fct_orders")
    expect(console.get_by_label("Search tasks")).to_have_value("fct_orders")


def test_a_refused_upload_keeps_its_file_for_a_second_try(console):
    table = b"task,start,duration\na,04/03/2026 01:00,5\n"
    console.goto("/import/")
    console.locator("#files").set_input_files({"name": "jobs.csv", "mimeType": "text/csv", "buffer": table})
    expect(console.locator("#preview")).to_contain_text("has the day or the month first")
    console.get_by_label("Day first").check()
    console.get_by_role("button", name="Import").click()
    expect(console.locator("h1")).to_contain_text("2026-03-04")


def test_filters_chips_and_the_panel_by_keyboard(console):
    console.get_by_label("Scenario", exact=True).select_option("examples:billing")
    expect(console).to_have_url(re.compile(r"/monitor/\?scenario=examples%3Abilling$"))
    console.locator("#chip-error").press("Enter")
    expect(console.locator("#task-rows tbody tr")).to_have_count(1)
    expect(console.locator("#chip-error")).to_be_focused()

    failed = console.locator("#task-rows").get_by_role("link", name="post_to_ledger")
    failed.press("Enter")
    expect(console.locator("#panel")).to_be_focused()
    expect(console.locator("#panel pre")).to_have_count(2)
    console.keyboard.press("Escape")
    expect(console.locator("#panel")).to_have_count(0)
    expect(failed).to_be_focused()


def test_ticking_runs_adds_their_tasks_and_keeps_the_lists_place(console):
    console.goto("/monitor/?scenario=examples:billing")
    box = console.locator("#run-rows input").nth(20)
    box.scroll_into_view_if_needed()
    place = console.locator("#run-rows").evaluate("rows => rows.scrollTop")
    box.check()
    expect(console).to_have_url(re.compile("run="))
    console.locator("#run-rows input").nth(19).check()
    expect(console.locator("#task-rows tbody tr")).to_have_count(24)
    assert console.locator("#run-rows").evaluate("rows => rows.scrollTop") == place > 0


def test_the_timeline_shows_slack_on_demand_scrolls_zooms_and_leads_to_a_task(console, tasker):
    others = [task(f"t{n:04}", (0, 100 + n % 50)) for n in range(2000)]
    run = tasker.store(task("long", (0, 400, "error"), (410, 600)), *others, scenario="wide")
    console.goto(f"/runs/{run}/")
    assert drawn(console).items() >= {"path error": 1, "path finished": 1, "other finished": 21}.items()
    console.get_by_label("Show slack").check()
    console.wait_for_function(f"() => {CHART}.data.some(trace => trace.name === 'other slack')")
    console.reload()
    assert drawn(console)["other slack"] == 21

    console.locator(".timeline-scroll").evaluate("rows => rows.scrollTop = rows.scrollHeight")
    expect(console.locator(".timeline-labels a").last).to_have_text("t1999")
    box = console.locator(".timeline-chart").bounding_box()
    console.mouse.move(box["x"] + 100, box["y"] + 100)
    console.mouse.down()
    console.mouse.move(box["x"] + 300, box["y"] + 100, steps=4)
    console.mouse.up()
    expect(console).to_have_url(re.compile("zoom="))
    console.reload()
    drawn(console)
    console.get_by_role("button", name="Reset zoom").click()
    expect(console.get_by_role("button", name="Reset zoom")).to_be_hidden()

    console.get_by_label("Find tasks").fill("long")
    expect(console.locator(".timeline-labels a")).to_have_count(1)
    console.locator(".timeline-chart .point").first.click(force=True)
    expect(console.locator("#panel h2")).to_have_text("long")


def test_a_large_timeline_is_usable_before_plotly_and_finds_a_task_beyond_its_first_rows(console, tasker):
    others = [task(f"t{n:04}", (n / 10, 100 + n / 5), after="first") for n in range(1200)]
    run, held = tasker.store(task("first", (-20, 0)), *others, scenario="long list"), []
    console.route("**/plotly.min.js", lambda route: held.append(route))
    console.goto(f"/runs/{run}/", wait_until="domcontentloaded")
    expect(console.locator(".sketch .trace").first).to_be_visible()
    expect(console.locator("#rows-shown")).to_contain_text("1–22 of 1,201 tasks")
    assert "t0700" not in console.content()
    console.get_by_label("Find tasks").fill("t070")
    expect(console.locator(".timeline-labels a")).to_have_count(10)
    console.get_by_label("Find tasks").fill("")
    held[0].continue_()
    assert drawn(console)["other finished"] == 20
    expect(console.locator(".sketch")).to_have_count(0)


def test_markup_in_names_and_messages_stays_text(console, tasker):
    name = '<a href="/x">%{x}</a><img src=x onerror="throw 1"></script>'
    failed = attempt(0, 9, "error", message=name)
    run = tasker.store(task(name, failed, (10, 11), group=name), scenario=name, groups={name: {"limit": 1}})
    console.goto(f"/runs/{run}/")
    drawn(console)
    expect(console.locator(".timeline-labels a")).to_have_text(name)
    console.locator(".timeline-chart .point").first.hover(force=True)
    expect(console.locator(".hovertext")).to_contain_text(name)
    assert console.locator("main img, main a[href='/x'], .hovertext a").count() == 0
    console.locator(".timeline-labels a").click()
    console.get_by_role("button", name="Show critical path").click()
    expect(console.locator("#panel .step th")).to_have_text(name)
    assert console.locator("main img, main a[href='/x']").count() == 0


def test_the_axis_follows_the_users_zone_across_a_change_of_the_clocks(console, tasker):
    times = {"started_at": "2023-03-12T01:30:00", "finished_at": "2023-03-12T03:30:00"}
    console.goto(
        f"/runs/{tasker.store(task('a', times), scenario='clocks', timezone='America/Los_Angeles')}/"
    )
    for zone, ticks in ("America/Los_Angeles", ["01:50", "03:00"]), ("UTC", ["09:50", "10:00"]):
        console.locator("#zone").click()
        console.get_by_label("Show times in").select_option(zone)
        console.get_by_role("button", name="Save").click()
        expect(console.locator(".xtick")).to_contain_text(ticks)
        assert console.locator(".xtick text").count() == 7


def test_nothing_overflows_a_phone(console):
    console.set_viewport_size({"width": 375, "height": 700})
    run = console.get_by_role("link", name=re.compile("Explain examples:nightly")).first.get_attribute("href")
    for address in (
        "/",
        "/?chip=success",
        "/monitor/",
        "/import/",
        "/scenarios/",
        "/stats/",
        "/stats/bottlenecks/?period=7d",
        run,
        f"{run}graph/",
        f"{run}parallelism/",
    ):
        console.goto(address)
        assert console.evaluate("document.documentElement.scrollWidth") == 375, address


def test_the_api_docs_load_and_static_files_are_compressed_and_kept(console):
    plotly = (
        console.locator("link[rel=icon]").get_attribute("href").replace("icon.svg", "plotly/plotly.min.js")
    )
    headers = console.request.get(plotly).headers
    assert headers["content-encoding"] in ("gzip", "br", "zstd")
    assert "immutable" in headers["cache-control"]
    console.locator("#account").click()
    console.get_by_role("link", name="API reference").click()
    expect(console.get_by_text("/api/v1/imports/").first).to_be_visible()


def test_from_a_bottleneck_to_its_runs(console):
    console.get_by_role("link", name="Stats").click()
    console.get_by_role("link", name="Bottlenecks").click()
    console.get_by_label("Period").select_option(label="The last 7 days")
    expect(console).to_have_url(re.compile("period=168"))
    console.get_by_label("Scenario", exact=True).select_option("examples:billing")
    expect(console.locator("#slow-scenarios tbody tr")).to_have_count(1)
    row = console.locator("#slow-tasks tbody tr").first
    expect(row).to_contain_text("rate_usage")
    runs = int(row.locator("td").nth(1).inner_text())
    row.get_by_role("link").click()
    expect(console.locator("#task-rows .name")).to_have_text(["rate_usage"] * runs)
    console.go_back()
    expect(console.get_by_label("Scenario", exact=True)).to_have_value("examples:billing")
