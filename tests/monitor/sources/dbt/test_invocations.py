"""Invocations that were interrupted, retried or run in another way. The samples are from dbt 1.10."""

import json

import pytest

from monitor.importing.report import Conflict
from monitor.models import Run
from monitor.sources.dbt.artifacts import Manifest, RunResults, read_artifact
from monitor.sources.dbt.selection import selection
from tests.builders import ROOT, by_name, file, imported, report_of

pytestmark = pytest.mark.django_db

SAMPLES = ROOT / "tests/samples/dbt/depot"


def invocation(name, **args):
    results = json.loads((SAMPLES / name / "run_results.json").read_text())
    results["args"] = {key: it for key, it in (results["args"] | args).items() if it is not None}
    return file("run_results.json", results), file("manifest.json", SAMPLES / name / "manifest.json")


def in_state(run, state):
    return sorted(it["label"] for it in run["tasks"] if it["state"] == state)


@pytest.mark.parametrize(
    ("name", "left"),
    [("interrupted", ["not_null_report_id", "report"]), ("interrupted-selection", ["report"])],
)
def test_an_interrupted_build_is_cancelled(name, left):
    (run,) = imported(*invocation(name))
    assert (run["state"], in_state(run, "cancelled")) == ("cancelled", left)
    assert by_name(run)["model.depot.report"]["after"] == ["model.depot.daily"]
    assert "dbt was stopped early" in run["caveat"]
    assert imported(*invocation(name)) == [run]


@pytest.mark.parametrize(
    "args", [{"select": None}, {"select": ["state:modified"]}, {"selector": "n"}, {"exclude": ["report"]}]
)
def test_nodes_that_may_not_have_been_selected_are_not_missed(args):
    assert imported(*invocation("interrupted", **args))[0]["state"] == "finished"


def test_a_later_invocation_with_the_same_key_completes_an_interrupted_one():
    imported(*invocation("interrupted"), scenario="s", key="1")
    results, manifest = invocation("runner-retry")
    later = file("run_results.json", results.read(-1).replace(b"2026-12-31T", b"2027-01-01T"))
    assert imported(later, manifest, scenario="s", key="1")[0]["state"] == "finished"


@pytest.mark.parametrize(
    ("select", "exclude", "listed"),
    [
        ("daily+", "", "daily report"),
        ("+report", "", "clean daily report visits"),
        ("1+report", "", "daily report"),
        ("visits+1", "", "clean visits"),
        ("staging", "", "clean shops todo visits"),
        ("depot.marts.*", "", "daily report"),
        ("tag:mart,daily shops", "", "daily shops"),
        ("models/marts", "", "daily report"),
        ("path:models/staging/visits.sql", "", "visits"),
        ("daily.sql", "", "daily"),
        ("", "tag:mart", "clean shops todo visits"),
        ("package:depot", "+daily", "report shops todo"),
        ("config.materialized:table", "", "daily report shops todo visits"),
    ],
)
def test_a_selection_has_the_models_that_dbt_ls_gave(select, exclude, listed):
    results, manifest = invocation("interrupted", select=[select], exclude=[exclude])
    nodes, _ = selection(read_artifact(results, RunResults), read_artifact(manifest, Manifest))
    assert sorted(it.removeprefix("model.depot.") for it in nodes if it.startswith("model")) == listed.split()


@pytest.mark.parametrize("args", [{"empty": True}, {"full_refresh": True}, {"target": "ci"}])
def test_a_variant_stays_out_of_the_usual_history(args):
    (run,) = imported(*invocation("runner-failed", **args))
    (option,) = args
    assert run["scenario"] == f"depot --{option.replace('_', '-')}" + " ci" * (option == "target")


def test_an_invocation_that_is_in_the_usual_history_already_is_not_stored_twice():
    imported(*invocation("ci-failed"), scenario="depot")
    assert imported(*invocation("ci-failed"))[0]["scenario"] == "depot"


@pytest.mark.parametrize("options", [{}, {"scenario": "mine"}])
def test_a_retry_joins_only_a_run_of_its_own_target(options):
    imported(*invocation("runner-failed"), **options)
    imported(*invocation("ci-retry"), **options)
    assert list(Run.objects.order_by("id").values_list("state", flat=True)) == ["error", "finished"]
    imported(*invocation("ci-failed"), **options)
    (joined,) = imported(*invocation("ci-retry"), **options)
    assert (joined["state"], len(joined["tasks"]), joined["variant"]) == ("finished", 6, "--target ci")


@pytest.mark.parametrize("conflicts", ["refuse", "replace"])
def test_a_retry_through_dbt_runner_joins_its_run(conflicts):
    for name in "runner-failed", "runner-retry", "runner-retry":
        imported(*invocation(name), conflicts=conflicts)
    run = Run.objects.get()
    assert (run.state, run.task_count, run.try_count) == ("finished", 6, 7)


def test_the_next_whole_build_through_dbt_runner_is_no_retry():
    imported(*invocation("runner-failed"))
    imported(*invocation("ci-failed", target=None, invocation_command="dbt nightly"))
    assert Run.objects.count() == 2


def test_one_key_does_not_join_two_targets_unasked():
    imported(*invocation("ci-failed"), scenario="s", key="1")
    with pytest.raises(Conflict, match="the stored run is of dbt's target ci"):
        imported(*invocation("runner-retry"), scenario="s", key="1")


def test_with_a_later_manifest_an_interruption_is_only_a_doubt():
    report = report_of(invocation("interrupted")[0], invocation("runner-failed")[1])
    assert "2 nodes with no result: either those are newer, or dbt was interrupted" in report.notes[-1].text
