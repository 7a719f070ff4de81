from playwright.sync_api import expect

from tests.builders import since_start, task


def test_an_alert_appears_by_itself_and_is_acknowledged_and_silenced(console, tasker):
    console.goto("/alerts/")
    failed = task("load", (since_start(seconds=9), since_start(seconds=5), "error"), retry_limit=1)
    tasker.store(failed, scenario="ledger <b>")
    console.get_by_role("button", name="Acknowledge: ledger <b>/1 is blocked").click()
    console.get_by_role("dialog").get_by_role("button", name="Acknowledge").click()
    expect(console.locator(".taken")).to_contain_text("admin has it")
    console.get_by_role("button", name="Silence: ledger <b>/1 is blocked").click()
    console.get_by_label("Why").fill("being mended")
    console.get_by_role("dialog").get_by_role("button", name="Silence").click()
    expect(console.locator("#silences")).to_contain_text("One incident of ledger <b> by admin: being mended")
    console.get_by_role("button", name="End", exact=True).click()
    console.get_by_role("button", name="End the silence").click()
    expect(console.locator("#silences")).to_have_count(0)
    tasker.run("remove", "ledger <b>/1")
