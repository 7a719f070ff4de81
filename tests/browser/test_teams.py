"""The scenario list, a scenario's home, the team chooser and the search, among 2,000 scenarios."""

import json
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.builders import attempt, document, since_start, task
from tests.processes import Installation

SCENARIOS, PHONE = 2000, {"width": 375, "height": 740}


def night(ago):
    start, load = since_start(days=ago, hours=1), 900 if ago == 3 else 100
    lost = attempt(start + load, start + load + 5, "error", message="Deadlock detected on orders")
    return document(
        task("extract", (start, start + 20)),
        task("load_the_orders_of_every_region", (start + 20, start + load), after="extract"),
        task(
            "report",
            lost if ago == 5 else (start + load, start + load + 60),
            after="load_the_orders_of_every_region",
            retry_limit=1,
        ),
        scenario="warehouse",
        key=f"night {40 - ago}",
        owners=["finance"],
        milestones=[{"name": "Ready", "tasks": ["report"], "deadline": "+10m"}],
    )


def other(number):
    start = since_start(hours=2)
    only = task(f"step_{number}", (start, start + 1 + number))
    return document(
        only, scenario=f"dag_{number:04}", owners=[f"team {number % 20}"], tags=[f"tier {number % 3}"]
    )


@pytest.fixture(scope="module")
def tasker(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("teams") / "home")


@pytest.fixture(scope="module")
def server(tasker):
    runs = [*map(night, range(40)), *map(other, range(SCENARIOS - 1))]
    with tasker.serving("serve", "--port", "0", "--no-background") as server:
        tasker.json("import", "-", input="\n".join(map(json.dumps, runs)))
        tasker.json("sla", "warehouse")
        yield server


@pytest.fixture(scope="module")
def cookies():
    return []


@pytest.fixture(autouse=True)
def no_team(tasker, server):
    tasker.sql("DELETE FROM accounts_profile")


@pytest.fixture
def home(tasker, server):
    return f"/scenarios/{tasker.sql('SELECT id FROM monitor_scenario WHERE name = %s', 'warehouse')[0][0]}/"


def first_name(page):
    return page.locator("#scenarios tbody th").first


def test_the_list_is_paged_sorted_and_searched_by_keyboard(console):
    console.get_by_role("link", name="Scenarios").press("Enter")
    expect(console.locator("#count")).to_have_text("2,000 scenarios")
    console.get_by_role("link", name="Next", exact=True).press("Enter")
    expect(first_name(console)).to_have_text("dag_0025")
    console.get_by_role("link", name="Owner", exact=True).press("Enter")
    expect(first_name(console)).to_have_text("warehouse")
    console.keyboard.press("/")
    console.keyboard.type("dag_199")
    expect(console.locator("#count")).to_have_text("9 scenarios")
    expect(console.get_by_label("Search scenarios")).to_be_focused()
    expect(console).to_have_url(re.compile("sort=owner.*q=dag_199"))


def test_the_grid_shows_which_task_made_a_night_late_and_is_walked_with_the_arrow_keys(console, home):
    console.goto(home)
    expect(console.locator("#headline")).to_contain_text(
        "Of these 30 runs, 1 failed, 2 missed a deadline and 1 took longer than usual."
    )
    expect(console.locator("#cells .culprit:not(.error)")).to_have_count(1)
    console.get_by_role("link", name="Earlier runs").focus()
    console.keyboard.press("Tab")
    for key in ["ArrowDown"] * 4 + ["ArrowLeft"] * 3:
        console.keyboard.press(key)
    expect(console.locator("#readout")).to_contain_text(
        "load_the_orders_of_every_region night 37: Finished after 14 min 40 s, 13 min 20 s longer than"
    )
    console.keyboard.press("Enter")
    expect(console.locator("#panel h2")).to_have_text("load_the_orders_of_every_region")
    console.go_back()
    console.get_by_label("Colour the tasks").select_option("state")
    expect(console.locator("#cells .slowest")).to_have_count(0)
    console.get_by_role("link", name="Earlier runs").click()
    expect(console.locator(".durations th[data-run]")).to_have_count(10)
    expect(console).to_have_url(re.compile("colour=state"))


def test_a_team_is_chosen_in_the_header_and_holds_on_every_screen(console):
    console.get_by_role("button", name="All teams").press("Enter")
    console.locator("#team-menu").get_by_label("Owner").select_option("team 7")
    console.get_by_role("button", name="Show this team").press("Enter")
    expect(console).to_have_url(re.compile(r"/monitor/\?owner=team\+7"))
    console.get_by_label("Run state").select_option("finished")
    expect(console).to_have_url(re.compile("owner=team.*run_state=finished"))
    console.goto("/scenarios/")
    expect(console.locator("#count")).to_have_text("100 scenarios with the owner team 7")
    console.get_by_role("link", name="Dashboard").click()
    expect(console.locator("#headline")).to_have_text("100 runs finished.")
    console.keyboard.press("Control+k")
    console.keyboard.type("warehouse")
    console.get_by_role("link", name="Look in all teams").click()
    expect(console.locator("main .hits li").first).to_contain_text("warehouse")
    console.goto("/sla/")
    console.get_by_role("button", name="team 7").click()
    console.get_by_role("button", name="Show all teams").click()
    expect(console.locator("#team")).to_have_text("All teams")


def test_one_search_finds_each_kind_by_keyboard(console, home):
    def search(key, words):
        console.goto("/sources/")
        console.keyboard.press(key)
        console.keyboard.type(words)

    search("/", "warehouse")
    console.keyboard.press("Enter")  # before the results have come
    console.wait_for_url(f"**{home}")
    search("Control+k", "deadlock")
    console.keyboard.press("Enter")
    expect(console.locator("#panel")).to_contain_text("Deadlock detected on orders")
    search("Control+k", "step_123")
    expect(console.locator(".hits[data-words=step_123] li")).to_have_count(6)
    console.keyboard.press("ArrowDown")
    console.keyboard.press("Enter")
    expect(console.locator("#panel h2")).to_have_text("step_1230")
    search("Control+k", "night 37")
    console.keyboard.press("Enter")
    expect(console.locator("h1")).to_have_text("warehouse / night 37")
    search("/", "x")
    console.keyboard.press("Escape")
    expect(console.get_by_role("dialog")).to_have_count(0)


def test_a_scenario_field_completes_a_part_of_a_name(console):
    console.get_by_label("Scenario", exact=True).press_sequentially("house")
    expect(console.locator("#scenario-names option")).to_have_attribute("value", "warehouse")


def test_an_admin_sets_the_owners_on_the_home_page(console, tasker):
    console.goto("/scenarios/?q=dag_1998")
    console.get_by_role("link", name="dag_1998").click()
    for typed, shown in ("risk, audit", "risk, audit"), ("", "team 18"):
        console.get_by_role("button", name="Set the owners").click()
        console.get_by_role("textbox", name="Owners").fill(typed)
        console.keyboard.press("Enter")
        expect(console.locator(".facts dd").first).to_have_text(f"{shown} Change")


def test_on_a_phone_nothing_is_cut_off(console, home):
    console.set_viewport_size(PHONE)
    console.goto("/accounts/tokens/")
    console.get_by_label("What it is for").fill("a token with a long name, for the nightly reports")
    console.keyboard.press("Enter")
    expect(console.get_by_role("button", name="Revoke")).to_be_in_viewport(ratio=1)
    for page in "/scenarios/", home, "/search/?q=orders", "/dispatcher/", "/", "/monitor/?scenario=warehouse":
        console.goto(page)
        assert console.evaluate("document.documentElement.scrollWidth") == PHONE["width"], page
        for link in console.locator(".top").locator("a, button").filter(visible=True).all():
            expect(link).to_be_in_viewport(ratio=1)
    expect(console.locator("#run-rows .name .muted").first).to_be_in_viewport(ratio=1)
    console.goto(home)
    expect(console.locator(".durations a").last).to_be_in_viewport(ratio=1)
    console.get_by_role("link", name="Search").click()
    console.keyboard.type("dag_0007")
    console.get_by_role("link", name="dag_0007 team 7").click()
    expect(console.locator("h1")).to_contain_text("dag_0007")


@pytest.mark.parametrize(("scheme", "size"), [("light", {"width": 1280, "height": 800}), ("dark", PHONE)])
def test_none_has_a_serious_accessibility_fault(console, home, scheme, size):
    def faults():
        serious = [
            it for it in Axe().run(console).response["violations"] if it["impact"] in ("serious", "critical")
        ]
        return [(it["id"], node["html"][:120]) for it in serious for node in it["nodes"][:2]]

    console.emulate_media(color_scheme=scheme)
    console.set_viewport_size(size)
    for page in "/scenarios/?sort=owner", home, "/search/?q=orders":
        console.goto(page)
        assert faults() == [], page
    console.locator("#team").click()
    expect(console.get_by_role("button", name="Show this team")).to_be_visible()
    assert faults() == []
    console.keyboard.press("Control+k")
    console.keyboard.type("orders")
    expect(console.locator("#search-dialog .hits[data-words=orders]")).to_be_visible()
    assert faults() == []
