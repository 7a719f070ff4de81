import pytest
from django.utils import timezone

from analytics.models import Series
from monitor.dispatch.files.applying import apply_files
from monitor.lib.refusals import Refusal
from monitor.models import Capacity, Run, Scenario
from monitor.store.lookup import find_scenario
from tasker_site.demo.data import remove_examples, store_history
from tests.builders import ROOT, save, task
from tests.forecasting import refresh_outlooks
from tests.processes import until

pytestmark = pytest.mark.django_db


def test_examples_are_marked_in_the_past_and_removed_without_the_real_runs():
    real, now = save(task("a", (0, 1)), namespace="examples"), timezone.now()
    store_history(now)
    store_history(now)
    examples = Run.objects.filter(
        scenario__is_example=True, scenario__namespace="examples", finished_at__lt=now
    )
    assert set(examples.values_list("state", flat=True)) == {"finished", "error"}
    with pytest.raises(Refusal, match="holds example data"):
        save(task("a"), namespace="examples", scenario="billing")
    assert (examples.count(), remove_examples()) == (593, 596)  # three of today's are still running
    assert (Run.objects.get(), Scenario.objects.count()) == (real.row, 1)


def test_the_history_holds_the_four_shapes_a_slowdown_and_a_recurring_error(viewer):
    store_history(timezone.now())
    page = viewer.get("/").context
    kinds = {finding.kind for _, finding in page["chart"].findings}
    assert kinds == {"plateau", "tail", "trough", "overload"}
    assert max(error.count for error in page["errors"].results) > 1
    assert "with version 7" in viewer.get("/stats/?scenario=nightly_warehouse").context["stats"].verdict
    remove_examples()
    assert not Series.objects.exists()


def test_it_opens_on_a_report_that_a_model_two_dags_away_puts_at_risk(viewer):
    store_history(timezone.now())

    def cards():
        refresh_outlooks()
        return viewer.get("/api/v1/milestones/?scenario=reporting").json()["results"]

    (card,) = until(lambda: [it for it in cards() if it["blocker"]])
    assert (card["status"], card["blocker"]) == ("at_risk", "shop/fct_orders")
    assert 0.23 < card["miss_probability"] < 0.44  # well clear of on track and of late


def test_a_user_can_apply_the_files_that_the_demo_runs_and_keeps_them():
    files = sorted((ROOT / "examples/scenarios").rglob("*.yaml"))
    apply_files(files, "the demo", examples_in="examples")
    apply_files(files, "tester")
    assert not find_scenario("priority").is_example
    assert find_scenario("examples:priority").is_example
    remove_examples()
    assert Capacity.objects.get(scope="connection").limit == 2
