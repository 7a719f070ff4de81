import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from analytics.models import StoredDigest
from analytics.scenarios.digests import Digester
from analytics.sla.keeper import bring_up_to_date
from monitor.documents.validation import validated
from monitor.models import Run
from monitor.store.removal import remove_runs
from monitor.store.write import store
from tests.builders import document, every_address, on_day, save, saved_source, since_start, task, text_of
from tests.scenarios import applied, step

pytestmark = pytest.mark.django_db


def nights(name, lengths, first=0, **more):
    store([on_day(day, task("a", (0, it)), scenario=name, **more) for day, it in enumerate(lengths, first)])


def names(client, **query):
    return [it.scenario.name for it in client.get("/scenarios/", query).context["lines"]]


def due(name, *lengths):
    """On each of the last days, due after 100 s. The last run is still running."""
    for ago, length in enumerate(lengths):
        start = since_start(days=ago, seconds=10)
        milestone = {"name": "Ready", "tasks": ["a"], "deadline": f"+{100 + len(name)}s"}
        save(
            task("a", (start, length and start + length)), scenario=name, key=str(ago), milestones=[milestone]
        )
    bring_up_to_date()


def test_it_lists_every_scenario_whoever_runs_it(viewer, tmp_path):
    applied(tmp_path, step("a"), scenario="ours", schedule="0 1 * * *")
    nights("mirrored", [60] * 20, owners=["finance"], source_system="airflow", schedule="30 2 * * *")
    Run.objects.update(source=saved_source("production"))
    bring_up_to_date()
    page = viewer.get("/scenarios/")
    assert "mirrored finance production 30 2 * * * Finished 1 min Steady" in text_of(page)
    assert "ours this console 0 1 * * * No run yet" in text_of(page)
    assert [it.key for it in page.context["lines"][0].runs] == [f"day {it}" for it in range(6, 20)]


@pytest.mark.parametrize("sort", ["name", "usual"])
def test_scenarios_that_there_was_no_time_for_are_listed_without_their_figures(viewer, patience, sort):
    patience(0)
    for name in "abcd":
        nights(name, [60] * 5)
    page = viewer.get("/scenarios/", {"sort": sort})
    usual = [it.usual_seconds for it in page.context["lines"]]
    assert (set(usual), page.context["pending"]) == ({60, None}, True)
    assert text_of(page).count("1 min") == usual.count(60)
    patience(60)
    page = viewer.get("/scenarios/", {"sort": sort})
    assert (text_of(page).count("1 min"), page.context["pending"]) == (4, False)


def test_every_page_answers_when_there_is_no_time_to_work_anything_out(admin, patience):
    patience(0)
    for name in "abcd":
        milestone = {"name": "Ready", "tasks": ["a"], "deadline": "+100s"}
        nights(name, [60] * 6 + [200, 300], milestones=[milestone])
    run = Run.objects.latest("id")
    for address in every_address():
        own = address.replace("/runs/1/", f"/runs/{run.id}/").replace("/1/", f"/{run.scenario_id}/")
        StoredDigest.objects.all().delete()
        assert admin.get(own).status_code != 500, own


@pytest.mark.parametrize(
    ("lengths", "trend", "verdict"),
    [
        ([100] * 20, "Steady", "Steady: it usually takes 1 min 40 s"),
        ([100] * 10 + [150] * 10, "+50% since 24 Mar", "Slower: +50% since 24 March"),
        ([100] * 19 + [200], "+100% lately", "Slower lately"),
        ([100] * 10 + [150] * 10 + [100] * 10, "Back where it was", "Back where it was"),
        ([100 * 1.01**day for day in range(40)], "+7.2% a week", "Getting slower: +7.2% a week"),
        ([100] * 4, "", "There is too little history"),
    ],
)
def test_its_trend_is_that_of_stats(viewer, lengths, trend, verdict):
    nights("nightly", lengths)
    assert viewer.get("/scenarios/").context["lines"][0].scenario.digest.trend == trend
    assert viewer.get("/stats/").context["stats"].verdict.startswith(verdict)


def test_a_trend_follows_new_runs_older_ones_and_removals(viewer):
    def usual():
        Digester().step()
        return StoredDigest.objects.get().usual_seconds

    nights("nightly", [100, 100], first=10)
    assert usual() is None
    nights("nightly", [100], first=12)
    assert usual() == 100
    nights("nightly", [300] * 4)
    assert usual() == 300
    remove_runs(Run.objects.filter(duration=300))
    assert usual() == 100
    remove_runs(Run.objects.all())
    assert not StoredDigest.objects.exists()


def test_each_order_puts_those_without_the_figure_last(viewer):
    nights("steady", [300] * 20, owners=["b"])
    nights("Worse", [100] * 10 + [200] * 11, owners=["a"])
    nights("new", [50])
    assert names(viewer) == ["new", "steady", "Worse"]
    for sort in "usual", "-trend", "owner", "-latest":
        assert names(viewer, sort=sort) == ["Worse", "steady", "new"], sort
    for sort in "-usual", "trend", "-owner":
        assert names(viewer, sort=sort) == ["steady", "Worse", "new"], sort


def test_its_attainment_is_that_of_the_report_and_its_next_deadline_the_earliest_owed(viewer):
    due("good", None, 50, 50)
    due("bad", None, 50, 500, 500)
    nights("free", [1])
    assert names(viewer, sort="attainment") == names(viewer, sort="deadline") == ["bad", "good", "free"]
    page = viewer.get("/scenarios/?q=bad")
    (line,), period = page.context["lines"], page.context["period"]
    report = viewer.get("/api/v1/sla/", {"scenario": "bad", "from": period.first, "to": period.last}).json()
    assert (line.counts.attainment, line.is_below_target) == (report["attainment"], True) == (33.3, True)
    assert line.next_delivery.run_id == Run.objects.get(scenario__name="bad", key="0").id


def test_it_is_searched_and_paged_with_the_same_few_queries(viewer):
    def queries(**query):
        names(viewer, **query)
        with CaptureQueriesContext(connection) as made:
            names(viewer, **query)
        return len(made)

    nights("first", [1], tags=["gold"])
    few = queries()
    store([validated(document(task("a", (0, 1)), scenario=f"dag {number:03}")) for number in range(101)])
    assert queries() == few
    assert (names(viewer, page=5), names(viewer, q="GOLD"), names(viewer, q="dag 10", page=9)) == (
        ["dag 100", "first"],
        ["first"],
        ["dag 010", "dag 100"],
    )
