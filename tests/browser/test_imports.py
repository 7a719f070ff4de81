"""The Import page, as an operator uses it."""

import re

from playwright.sync_api import expect

from tests.builders import ROOT

SAMPLES = ROOT / "tests/samples/csv"


def choose(page, *paths):
    page.locator("#files").set_input_files(paths)


def test_a_corrected_file_is_a_question_and_an_import_can_be_removed(console):
    console.goto("/import/")
    choose(console, SAMPLES / "first/namefix.csv")
    expect(console.locator("#preview")).to_contain_text("3 runs, all new")
    console.get_by_role("button", name="Import 3 runs").click()
    expect(console.locator("#run-rows tbody tr")).to_have_count(3)

    console.goto("/import/")
    choose(console, SAMPLES / "corrected/namefix.csv")
    expect(console.locator("#preview")).to_contain_text("the task 'report' in place of the stored 'reprot'")
    expect(console.locator("#send")).to_be_disabled()
    console.get_by_role("radio", name="Replace").check()
    expect(console.locator("#preview")).to_contain_text("1 replaced and 2 unchanged")
    console.get_by_role("button", name="Import 3 runs").click()
    console.get_by_role("link", name=re.compile("^Explain namefix")).click()
    console.get_by_role("button", name="Remove").click()
    console.get_by_role("button", name="Remove the run").click()
    console.wait_for_url("**/monitor/")

    console.goto("/import/")
    console.locator("#imports li", has_text="namefix.csv").get_by_role("button").click()
    console.get_by_label("Why").fill("the wrong team's")
    console.get_by_role("button", name="Remove 2 runs").click()
    expect(console.locator("#removals li").first).to_contain_text("admin removed the 2 runs of import")
    assert console.request.get("/api/v1/runs/?scenario=namefix").json()["results"] == []


def test_columns_are_chosen_from_lists(console, tmp_path):
    (path := tmp_path / "log.csv").write_text("Auftrag,start,duration,RETURN_CODE\na,2026-03-14 01:00,5,8\n")
    console.goto("/import/")
    choose(console, path)
    expect(console.get_by_role("alert").filter(visible=True)).to_contain_text("the column 'task' is missing")
    console.get_by_label("Column Auftrag").select_option("task")
    expect(console.get_by_role("alert").filter(visible=True)).to_contain_text("'RETURN_CODE' may be a state")
    console.get_by_label("Column RETURN_CODE").select_option("exit_code")
    expect(console.locator("#preview-runs")).to_contain_text("Error")


def test_a_file_that_has_changed_on_disk_is_asked_for_again(console, tmp_path):
    (path := tmp_path / "fixed.csv").write_text("task,start,duration\na,2026-03-14 01:00,5\n")
    console.goto("/import/")
    choose(console, path)
    expect(console.locator("#send")).to_be_enabled()
    path.write_text("task,start,duration\na,2026-03-14 01:00,5\na,2026-03-15 01:00,5\n")
    console.locator("#send").click()
    expect(console.locator("#problems")).to_contain_text("Choose fixed.csv again")
    choose(console, path)
    expect(console.locator("#preview")).to_contain_text("2 runs, all new")


def test_the_two_artifacts_may_be_chosen_one_after_the_other(console):
    console.goto("/import/")
    for name in "manifest.json", "run_results.json":
        choose(console, ROOT / "tests/samples/dbt/unit-test" / name)
    expect(console.locator("#preview")).to_contain_text("1 run, new")
    expect(console.locator("#chosen li")).to_have_count(2)
    console.get_by_label("Leave out manifest.json").click()
    expect(console.locator("#preview")).to_contain_text("it has no manifest.json beside it")
