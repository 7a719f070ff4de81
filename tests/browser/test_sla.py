from playwright.sync_api import expect

from tests.builders import since_start, task


def test_a_deadline_that_is_set_on_a_card_is_missed_and_explained_in_the_report(console, tasker):
    start = since_start(seconds=20)
    tasker.store(task("ship", (start - 900, start - 890)), scenario="parcels <i>", key="earlier")
    run = tasker.store(task("ship", (start,)), scenario="parcels <i>")
    console.goto(f"/runs/{run}/")
    console.get_by_role("link", name="Set the deadline of Run complete").click()
    expect(console.locator("#would-meet")).to_have_text("1 of the last 1 run would have met it.")
    console.get_by_label("Deadline").first.fill("+5s")
    expect(console.locator("#would-meet")).to_contain_text("0 of the last")
    console.get_by_label("Deadline").first.fill("+15s")
    console.get_by_role("button", name="Set the deadline").click()
    console.goto("/alerts/")
    expect(console.locator("#open-alerts")).to_contain_text("parcels <i>: “Run complete” missed")

    console.goto("/sla/?scenario=parcels <i>&from=2020-01-01&to=2199-01-01")
    expect(console.locator("#headline")).to_contain_text("1 of 2 deadlines was met: 50%.")
    tasker.store(task("ship", (start, start + 19)), scenario="parcels <i>")
    expect(console.locator("#sla-misses")).to_contain_text("Reached 4 s late")
    expect(console.locator("#sla-misses li")).to_contain_text("Slower work Finished in 19 s")
    console.get_by_role("button", name="Add a note").click()
    console.get_by_label("Note", exact=True).fill("The van <b>broke</b> down")
    console.get_by_role("dialog").get_by_role("button", name="Add a note").click()
    expect(console.locator(".notes")).to_contain_text("The van <b>broke</b> down")
    console.get_by_role("button", name="Excuse").click()
    console.get_by_label("Why").fill("agreed with the customer")
    console.get_by_role("dialog").get_by_role("button", name="Excuse").click()
    expect(console.locator("#headline")).to_contain_text("1 of 1 deadline was met: 100%.")
    console.locator("#sla-misses").get_by_role("link", name="Run complete").click()
    expect(console.get_by_role("main")).to_contain_text("Excused by admin agreed with the customer")


def test_the_demo_has_two_months_with_misses_of_each_kind(tasker, server):
    report = tasker.json("sla", "--from", "2020-01-01", "--to", "2199-01-01")
    assert report["causes"].keys() - {"unknown"} == {
        "late_start",
        "upstream",
        "failure",
        "waiting",
        "slower_work",
    }
    assert (report["met"] > 200, report["excused"] > 0, len(report["teams"]) >= 3) == (True, True, True)
