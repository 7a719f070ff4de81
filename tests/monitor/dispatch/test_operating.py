"""What operators and admins do, through the API and the admin. No dispatcher is up."""

import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from monitor.dispatch.files.applying import retire
from monitor.models import Action, Capacity, Run
from monitor.store import audit_log
from tests import builders
from tests.scenarios import applied, started, states, step, task_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def scenario(tmp_path):
    return applied(tmp_path, step("a"), step("b", after="a"), limit=2, load=4)


def post(client, address, **body):
    return client.post(f"/api/v1/{address}/", body, content_type="application/json")


def act(client, action, run, *names, **more):
    return post(client, "actions", action=action, tasks=[task_of(run, it).id for it in names], **more)


def test_a_range_starts_whole_or_not_at_all(operator, scenario):
    address = f"scenarios/{scenario.id}/runs"
    reply = post(operator, address, date="2026-03-14", to="2026-03-15")
    assert (reply.status_code, [it["key"] for it in reply.json()["runs"]]) == (
        201,
        ["2026-03-14", "2026-03-15"],
    )
    for body, words in [
        ({"date": "2026-03-15", "to": "2026-03-16"}, "a run 2026-03-15 already"),
        ({"date": "2026-03-20", "to": "2026-03-19"}, "before the first"),
        ({"date": "2000-01-01", "to": "2020-01-01"}, "at most 1,000 dates"),
        ({"day": "2026-03-20"}, "day: unknown"),
        ({"iteration": "a/b"}, "an iteration has"),
    ]:
        assert words in post(operator, address, **body).json()["detail"]
    assert (
        post(operator, address, date="2026-03-15", iteration="2").json()["runs"][0]["key"] == "2026-03-15.2"
    )
    assert Run.objects.count() == 3


def test_each_action_is_logged_with_who_and_why(operator, viewer, scenario):
    run = started(scenario)
    act(operator, "hold", run, "a", "b", reason="<b>source late</b>")
    assert states(run) == {"a": "held", "b": "held"}
    act(operator, "release", run, "b")
    act(operator, "priority", run, "b", value=7)
    act(operator, "weight", run, "b", value=2.5)
    act(operator, "resolve", run, "a")
    b = task_of(run, "b")
    assert (b.priority, b.weight, b.completed_parents, states(run)["a"]) == (7, 2.5, 1, "resolved")
    post(operator, f"runs/{run.id}/cancel")
    assert Run.objects.get().state == "cancelled"
    act(operator, "retry", run, "b")
    assert Run.objects.get().state in ("waiting", "running")
    log = viewer.get(f"/api/v1/actions/?run={run.id}").json()["results"]
    assert [it["action"] for it in log] == [
        "retry",
        "cancel_run",
        "resolve",
        "weight",
        "priority",
        "release",
        "hold",
        "start",
    ]
    assert (log[-2]["who"], log[-2]["tasks"], log[-2]["reason"]) == (
        "operator",
        ["a", "b"],
        "<b>source late</b>",
    )
    assert "&lt;b&gt;source late" in viewer.get("/dispatcher/").text


@pytest.mark.parametrize(
    ("action", "more", "words"),
    [
        ("retry", {}, "which is waiting"),
        ("weight", {"value": 5}, "more than the load of scenario nightly (4)"),
        ("priority", {"value": 1.5}, "a whole number"),
        ("priority", {}, "a whole number"),
        ("hold", {"shell": "id"}, "shell: unknown"),
    ],
)
def test_an_action_that_does_not_apply_is_refused_and_not_logged(operator, scenario, action, more, words):
    run, logged = started(scenario), Action.objects.count()
    reply = act(operator, action, run, "a", **more)
    assert (reply.status_code, words in reply.json()["detail"], Action.objects.count()) == (400, True, logged)


def test_a_task_is_resolved_only_with_or_after_its_parents(operator, scenario):
    run = started(scenario)
    assert "would overtake" in act(operator, "resolve", run, "b").json()["detail"]
    act(operator, "resolve", run, "a", "b")
    assert Run.objects.get().state == "finished"


def test_a_selection_with_a_mirrored_task_changes_nothing(operator, scenario):
    run, mirrored = started(scenario), builders.save(builders.task("a"), scenario="other").row
    reply = post(operator, "actions", action="hold", tasks=[task_of(it, "a").id for it in (run, mirrored)])
    assert ("only mirrored" in reply.json()["detail"], states(run)["a"]) == (True, "waiting")
    assert (
        "not run by this console" in post(operator, f"scenarios/{mirrored.scenario_id}/runs").json()["detail"]
    )


def test_an_import_cannot_overwrite_a_dispatched_run(operator, scenario):
    run = started(scenario)
    reply = post(operator, "runs", **builders.document(builders.task("a", (0, 1)), key=run.key))
    assert (reply.status_code, states(run)["a"]) == (400, "waiting")


def test_a_viewer_only_looks(viewer, scenario):
    run = started(scenario)
    addresses = [f"scenarios/{scenario.id}/{it}" for it in ("runs", "pause", "resume", "dismiss-missed")]
    assert {post(viewer, it).status_code for it in [*addresses, "actions", f"runs/{run.id}/cancel"]} == {403}
    assert "data-post" not in viewer.get("/dispatcher/").text + viewer.get(f"/monitor/?run={run.id}").text


def test_only_an_admin_changes_a_limit(operator, admin, scenario):
    own = Capacity.objects.get(scope="scenario")
    request = {"path": f"/api/v1/limits/{own.id}/", "data": {"limit": 9}, "content_type": "application/json"}
    assert (operator.patch(**request).status_code, admin.patch(**request).json()["limit"]) == (403, 9)
    admin.post(f"/admin/monitor/capacity/{own.id}/change/", {"limit": 9, "load": "", "reason": "more room"})
    assert list(Action.objects.filter(action="limit").order_by("id").values_list("text", "reason")) == [
        ("changed the limit of scenario nightly from 2 to 9", ""),
        ("changed the load of scenario nightly from 4 to none", "more room"),
    ]
    limits = {it["scope"]: it["limit"] for it in operator.get("/api/v1/limits/").json()["results"]}
    assert limits == {"installation": 32, "scenario": 9}


def test_a_backfill_is_one_line_of_the_log_and_is_cancelled_in_part_or_whole(operator, scenario):
    cancel = f"scenarios/{scenario.id}/cancel"
    post(operator, f"scenarios/{scenario.id}/runs", date="2026-01-01", to="2026-03-01")
    assert post(operator, cancel, date="2026-02-01", to="2026-02-28").json()["text"] == (
        "cancelled 28 runs, from 2026-02-01 to 2026-02-28"
    )
    assert sorted({it.date.month for it in Run.objects.filter(state="waiting")}) == [1, 3]
    assert "no active run of those dates" in post(operator, cancel, date="2026-02-03", to="2026-02-03").text
    assert post(operator, cancel).status_code == 200
    assert {it.state for it in Run.objects.all()} == {"cancelled"}
    logged = operator.get("/api/v1/actions/", {"run": Run.objects.get(key="2026-02-09").id}).json()["results"]
    assert [it["text"].split()[:2] for it in logged] == [["cancelled", "28"], ["started", "60"]]
    assert list(Action.objects.exclude(action="apply").order_by("id").values_list("text", flat=True)) == [
        "started 60 runs, from 2026-01-01 to 2026-03-01",
        "cancelled 28 runs, from 2026-02-01 to 2026-02-28",
        "cancelled 32 runs, from 2026-01-01 to 2026-03-01",
    ]


def test_the_command_line_cancels_a_backfill(operator, scenario, monkeypatch):
    monkeypatch.setattr("monitor.management.commands.cancel.has_leader", lambda: True)
    post(operator, f"scenarios/{scenario.id}/runs", date="2026-01-01", to="2026-01-03")
    call_command("cancel", scenario.name, "--all")
    assert [it.state for it in Run.objects.all()] == ["cancelled"] * 3


def test_a_range_with_no_first_date_begins_today(operator, scenario):
    today = timezone.now().date()
    runs = post(operator, f"scenarios/{scenario.id}/runs", to=str(today + timedelta(days=1))).json()["runs"]
    assert [it["key"] for it in runs] == [str(today), str(today + timedelta(days=1))]


def test_the_log_is_paged_and_filtered(viewer, scenario):
    for number in range(45):
        audit_log.record(f"user {number % 2}", "hold", f"held t{number}", scenario.id)

    def listed(**query):
        return [it.text for it in viewer.get("/dispatcher/", query).context["log"].items]

    assert (listed()[0], listed(log=2)[0], listed(q="T7 nightly")) == ("held t44", "held t24", ["held t7"])


def test_a_paused_scenario_shows_no_next_start_and_a_retired_one_no_actions(operator, tmp_path):
    scenario = applied(tmp_path, step("a"), schedule="0 1 * * *")
    run, pages = started(scenario), ("/dispatcher/", scenario.get_absolute_url())

    def next_starts():
        return [bool(re.search(r"(?i)next( start)? \d", builders.text_of(operator.get(it)))) for it in pages]

    assert next_starts() == [True, True]
    post(operator, f"scenarios/{scenario.id}/pause")
    assert next_starts() == [False, False]
    post(operator, f"runs/{run.id}/cancel")
    monitor = task_of(run, "a").get_absolute_url()
    assert "data-action" in operator.get(monitor).text
    retire(scenario, "tester")
    assert "data-action" not in operator.get(monitor).text
    assert "Start a run" not in operator.get(pages[1]).text
    assert next_starts() == [False, False]


def test_a_file_names_its_owners_and_tags(tmp_path):
    scenario = applied(tmp_path, step("a"), owners="finance", tags=["daily", "gold"])
    scenario.refresh_from_db()
    assert (scenario.owners, scenario.tags) == (["finance"], ["daily", "gold"])
    started(scenario)
    applied(tmp_path, step("a"))
    scenario.refresh_from_db()
    assert (scenario.owners, scenario.tags) == ([], [])
