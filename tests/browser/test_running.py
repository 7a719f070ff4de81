"""An operator starts a run, and steers it to its end."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.scenarios import step


def confirm(page, button, **fields):
    button.click()
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        dialog.locator(f"[name={name}]:enabled").fill(value)
    dialog.locator("[name=confirm]").click()
    return dialog


def test_starting_following_and_mending_a_run(console, tasker, tmp_path):
    talks = "echo '<b>begun</b>'; until [ -e go ]; do sleep 0.05; done; echo no space; exit 1"
    tasks = [step("talks", talks, retry_limit=1), step("queued"), step("other"), step("last", after="talks")]
    (tmp_path / "s.yaml").write_text(json.dumps({"scenario": "steered", "limit": 1, "tasks": tasks}))
    tasker.json("apply", tmp_path / "s.yaml")
    console.goto("/dispatcher/")
    line = console.locator(".scenarios li", has_text="steered")
    start = line.get_by_role("button", name="Start a run")
    expect(confirm(console, start, date="2026-03-14")).to_be_hidden()
    expect(confirm(console, start, date="2026-03-14")).to_contain_text("a run 2026-03-14 already")
    console.keyboard.press("Escape")
    line.get_by_role("link", name="1 active").click()

    panel, rows = console.locator("#panel"), console.locator("#task-rows tbody tr")
    rows.get_by_role("link", name="queued").click()
    expect(panel).to_contain_text("the limit of 1, held by talks")
    for name in "queued", "other":
        rows.filter(has_text=name).get_by_role("checkbox").check()
    confirm(console, console.locator("#selection").get_by_role("button", name="Hold"), reason="not today")
    expect(rows.filter(has_text="Held")).to_have_count(2)
    expect(panel).to_contain_text("admin held queued and other: “not today”")

    rows.get_by_role("link", name="talks").click()
    expect(panel.locator(".output")).to_have_text("<b>begun</b>")
    faults = [
        it["id"]
        for it in Axe().run(console).response["violations"]
        if it["impact"] in ("serious", "critical")
    ]
    assert faults == []
    (tmp_path / "go").touch()
    expect(panel.locator(".output")).to_contain_text("no space")
    confirm(console, panel.get_by_role("button", name="Resolve by hand"))
    expect(rows.filter(has_text="last")).to_contain_text("Finished")
    confirm(console, console.get_by_role("button", name="Cancel the run"))
    expect(rows.filter(has_text="Cancelled")).to_have_count(2)
    assert tasker.run("remove", "steered/2026-03-14").returncode == 0


def test_a_retry_shows_its_own_output(console, tasker, tmp_path):
    task = step("a", 'echo "try $TASKER_TRY"; [ "$TASKER_TRY" = 5 ]', retry_limit=2, backoff_seconds=0)
    (tmp_path / "s.yaml").write_text(json.dumps({"scenario": "retried", "tasks": [task]}))
    tasker.json("apply", tmp_path / "s.yaml")
    console.goto(f"/monitor/?run={tasker.json('run', 'retried')['runs'][0]['id']}")
    console.locator("#task-rows").get_by_role("link", name="a", exact=True).click()
    panel = console.locator("#panel")
    expect(panel.locator(".output")).to_have_text("try 2")
    confirm(console, panel.get_by_role("button", name="Retry"))
    expect(panel.locator(".output")).to_have_text("try 4")
    panel.get_by_role("link", name="Its output").first.click()
    expect(panel.locator(".output")).to_have_text("try 1")
    confirm(console, panel.get_by_role("button", name="Retry"))
    expect(panel.locator(".output")).to_have_text("try 5")
    assert tasker.run("remove", f"retried/{tasker.json('runs', 'retried')['runs'][0]['key']}").returncode == 0


def test_select_all_is_cleared_after_an_action_and_an_expired_session_leads_to_sign_in(
    console, tasker, tmp_path
):
    (tmp_path / "s.yaml").write_text(json.dumps({"scenario": "backfilled", "tasks": [step("a"), step("b")]}))
    tasker.json("apply", tmp_path / "s.yaml")
    console.goto("/scenarios/?q=backfilled")
    console.get_by_role("link", name="backfilled").click()
    confirm(console, console.get_by_role("button", name="Pause"))
    expect(console.locator(".facts")).to_contain_text("Paused")
    confirm(console, console.get_by_role("button", name="Start a run"), date="2026-03-01", to="2026-03-03")
    expect(console.locator(".durations th[data-run]")).to_have_count(3)
    confirm(console, console.get_by_role("button", name="Cancel runs"), to="2026-03-02")
    expect(console.locator(".durations .cancelled")).to_have_count(2)

    console.goto("/monitor/?scenario=backfilled&run_state=waiting")
    console.get_by_label("Select all these tasks").check()
    confirm(console, console.locator("#selection").get_by_role("button", name="Cancel"))
    console.goto("/monitor/?scenario=backfilled")
    console.get_by_label("Select all these tasks").check()
    confirm(console, console.locator("#selection").get_by_role("button", name="Resolve by hand"))
    expect(console.locator("#task-rows").get_by_text("Resolved")).to_have_count(2)
    expect(console.get_by_label("Select all these tasks")).not_to_be_checked()

    console.goto("/dispatcher/")
    console.locator(".scenarios li", has_text="backfilled").get_by_role("button", name="Resume").click()
    console.context.clear_cookies(name="tasker_session")
    console.keyboard.press("Enter")
    # The action and a live update may both lead there, and then the second cuts off the first.
    expect(console).to_have_url("/accounts/login/?next=/dispatcher/")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_button_keeps_its_purpose_and_place_while_the_page_changes(console, tasker, tmp_path, width):
    name = f"pressed{width}"
    (tmp_path / "s.yaml").write_text(json.dumps({"scenario": name, "tasks": [step("a", "sleep 600")]}))
    tasker.json("apply", tmp_path / "s.yaml")
    console.set_viewport_size({"width": width, "height": 800})
    console.goto("/dispatcher/")
    line = console.locator(".scenarios li", has_text=name)
    line.get_by_role("button", name="Start a run").hover()
    console.mouse.down()
    tasker.json("run", name)
    expect(line.get_by_role("button", name="Cancel runs")).to_be_visible()
    console.mouse.up()
    expect(console.get_by_role("dialog").get_by_role("heading")).to_have_text("Start a run")
    console.keyboard.press("Escape")
    confirm(console, line.get_by_role("button", name="Cancel runs"))
    expect(line).to_contain_text("Cancelled")
