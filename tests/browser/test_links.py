"""The demo's linked estate, as on-call meets it."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect


def test_from_a_late_report_to_the_model_two_dags_away(console, tasker):
    ((run_id,),) = tasker.sql(
        "SELECT r.id FROM monitor_run r JOIN monitor_scenario s ON s.id = scenario_id"
        " WHERE s.name = 'reporting' ORDER BY listed_at DESC LIMIT 1 OFFSET 26"
    )
    console.goto(f"/runs/{run_id}/")
    expect(console.locator("#diagnosis .answer")).to_contain_text("late: fct_orders in shop took")
    inside = console.locator("details[data-key=transform] details[data-key=shop]")
    expect(inside.get_by_role("link", name="fct_orders")).to_be_visible()
    assert Axe().run(console).violations_count == 0
    inside.locator("summary").click()
    expect(inside.get_by_role("link", name="fct_orders")).to_be_hidden()
    console.locator("#path").get_by_role("link", name="fct_orders in shop").click()
    expect(console.locator("#panel h2")).to_have_text("fct_orders")
