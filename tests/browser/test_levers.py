from playwright.sync_api import expect


def test_from_a_diagnosis_to_its_advice_a_change_of_ones_own_and_a_comparison(console, tasker):
    run = tasker.json("explain", "log_rollups", "--at", "2199-01-01T00:00:00Z")["run"]["id"]
    console.goto(f"/runs/{run}/")
    expect(console.locator("#diagnosis")).to_contain_text("Lower the limit from 12 to")
    console.locator("#best-advice").click()
    console.get_by_role("link", name="Try it").first.click()
    expect(console.locator("#predicted")).to_contain_text(" less.")
    expect(console.locator("#timeline .main-svg").first).to_be_visible()
    expect(console.locator("#paths table")).to_have_count(2)

    console.get_by_label("Setting", exact=True).select_option("scale")
    console.locator("[name=task]").fill("no such task")
    console.get_by_label("Value", exact=True).fill("0.5")
    console.get_by_role("button", name="Add the change").click()
    expect(console.locator("#live > .notice")).to_contain_text("this run has no task 'no such task'")
    console.get_by_label("Setting", exact=True).select_option("duration")
    console.locator("[name=task]").fill("swap_tables")
    console.get_by_label("Value", exact=True).fill("2h")
    console.get_by_role("button", name="Add the change").click()
    expect(console.locator("#predicted")).to_contain_text("and swap_tables taking 2 h 00 min")
    console.get_by_label("Take this change back").first.click()
    expect(console.locator(".changes .pill")).to_have_count(1)

    console.get_by_role("link", name="Compare").click()
    expect(console.locator("#effect")).to_contain_text("the limit went from 5 to 12")
    console.locator("#with").select_option(index=1)
    expect(console.locator("#changed")).to_contain_text("The settings and the graph are the same.")
