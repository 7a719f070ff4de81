import re

from playwright.sync_api import expect

from tests.builders import since_start, task
from tests.processes import until


def test_the_demo_has_cards_at_risk_blocked_and_met_that_lead_to_their_tasks(console):
    console.goto("/?cards=all")
    expect(console.get_by_role("article", name="Scores published")).to_contain_text("At risk")
    expect(console.get_by_role("article", name="Sales ready")).to_contain_text("before its deadline")
    expect(console.get_by_role("article", name="Partner file delivered")).to_contain_text("Not started")
    blocked = console.get_by_role("article", name="Invoices sent")
    expect(blocked).to_contain_text("Needs a person: post_to_ledger failed")
    blocked.locator(".blocker a").click()
    expect(console.locator("#panel h2")).to_have_text("post_to_ledger")


def test_a_card_changes_as_the_clock_passes_its_deadline(console, tasker):
    start = since_start(minutes=1)
    tasks = (
        task("first", (start, start + 1)),
        task("gate", state="held", after="first"),
        task("mart", after="gate"),
    )
    run = tasker.store(
        *tasks, scenario="clock", milestones=[{"name": "Due", "tasks": ["mart"], "deadline": "+69s"}]
    )
    console.goto(f"/?run={run}")
    card = console.get_by_role("article", name="Due")
    expect(card).to_contain_text("Needs a person: gate is held")
    expect(card).to_contain_text("Past its deadline: gate is held")


def test_the_slider_shows_the_run_its_path_and_its_cards_as_they_stood(console, tasker):
    run = tasker.json("explain", "nightly_warehouse")["run"]["id"]
    console.goto(f"/runs/{run}/")
    card = console.get_by_role("article", name="Sales ready")
    expect(card).to_contain_text("Met")
    console.get_by_label("As it stood at").fill("300")
    expect(console.locator("#diagnosis")).to_contain_text("Running for")
    expect(card).to_contain_text("On track")
    expect(console.locator(".step.predicted").last).to_contain_text("refresh_dashboards")
    console.wait_for_function(
        "() => document.querySelector('.timeline-chart').data?.some(it => it.name === 'path predicted')"
    )
    moment = console.evaluate("new URLSearchParams(location.search).get('at')")

    def agrees():
        """The demo's backtests may still be coming in, and each corrects the forecast."""
        same = tasker.json("explain", run, "--at", moment)["milestones"][0]
        if same["estimated_finish"][11:16] in card.locator(".estimate dd").inner_text():
            return True
        console.reload()
        return False

    until(agrees)
    console.get_by_role("link", name="To its end").click()
    expect(card).to_contain_text("Met")
    expect(console.get_by_label("As it stood at")).to_have_value("1000")
    console.go_back()
    expect(console).to_have_url(re.compile("at="))
