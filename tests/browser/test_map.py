import json
import random

from playwright.sync_api import expect

from tests.builders import HOUR, document, task


def test_an_admin_accepts_a_suggestion_and_the_map_follows_its_runs(console, tasker):
    chance, runs = random.Random(1), []
    for day in range(-20, 0):
        end = day * 24 * HOUR + chance.randint(600, 3000)
        runs.append(document(task("a", (end - 500, end)), scenario="cron_export", key=str(day)))
        runs.append(document(task("a", (end + 9, end + 99)), scenario="cron_load", key=str(day)))
    stored = tasker.json("import", "-", input=json.dumps(runs))
    console.goto("/map/?scenario=default:cron_load")
    expect(console.locator(".map .line.suggested")).to_have_count(1)
    console.get_by_role("button", name="Accept").click()
    expect(console.locator(".map .line.trigger")).to_have_count(1)
    expect(console.locator("#suggestions")).to_have_count(0)

    console.get_by_role("link", name="Centre the map on cron_export").press("Enter")
    centre = console.locator(".box[aria-current]")
    expect(centre).to_contain_text("cron_export")
    failed = tasker.store(task("a", (0, 1, "error")), scenario="cron_export", state="error")
    expect(centre).to_contain_text("Error")

    console.get_by_role("button", name="Remove").click()
    console.get_by_role("button", name="Remove the link").click()
    expect(console.locator("#links")).to_have_count(0)
    assert tasker.run("remove", failed, *(it["id"] for it in stored["runs"])).returncode == 0
