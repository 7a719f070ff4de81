import pytest

from monitor.models import Action, PendingChange, Scenario, ScenarioLink
from monitor.store.link_map import link_map
from tests.builders import every_page, save, task, text_of

ADMIN, API = "/admin/monitor/scenariolink/", "/api/v1/links/"


@pytest.fixture
def ids(db):
    save(task("load", (0, 1), label="Load"), scenario="ingest", namespace="prod")
    save(task("build", (2, 3)), scenario="report")
    PendingChange.objects.all().delete()
    return dict(Scenario.objects.values_list("name", "id"))


def edges():
    return [(it.upstream[1], it.upstream_task, it.kind, it.downstream[1], it.task) for it in link_map().edges]


def test_an_admin_states_changes_and_removes_a_link(admin, ids):
    assert edges() == []
    form = {
        "above": ids["ingest"],
        "below": ids["report"],
        "kind": "wait",
        "upstream_task": "Load",
        "task": "build",
    }
    assert admin.post(f"{ADMIN}add/", form).status_code == 302
    assert edges() == [("ingest", "load", "wait", "report", "build")]
    assert set(PendingChange.objects.values_list("scenario_id", flat=True)) == set(ids.values())
    assert "stated already" in text_of(admin.post(f"{ADMIN}add/", form))
    link = ScenarioLink.objects.get(origin="admin", stated_by=None)
    assert admin.get(f"{ADMIN}{link.id}/change/").context["adminform"].form["above"].value() == ids["ingest"]
    admin.post(f"{ADMIN}{link.id}/change/", form | {"kind": "trigger", "task": ""})
    assert edges() == [("ingest", "load", "trigger", "report", "")]
    admin.post(f"{ADMIN}{link.id}/delete/", {"post": "yes"})
    assert (edges(), Action.objects.filter(action="link").count()) == ([], 3)


@pytest.mark.parametrize(
    ("given", "refusal"),
    [
        ({"upstream": "report"}, "cannot be linked to itself"),
        ({"upstream_task": "loa"}, "has no task"),
        ({"kind": "trigger", "task": "build"}, "starts a whole run"),
    ],
)
def test_the_form_and_the_api_refuse_alike(admin, ids, given, refusal):
    body = {"upstream": "ingest", "scenario": "report", "kind": "wait"} | given
    assert refusal in admin.post(API, body, "application/json").json()["detail"]
    form = body | {"above": ids[body["upstream"]], "below": ids["report"]}
    assert refusal in text_of(admin.post(f"{ADMIN}add/", form))
    assert edges() == []


def test_a_link_of_another_origin_is_read_only(admin, ids):
    save(task("a", (4, 5)), scenario="mail", triggered_by=[{"scenario": "report"}])
    link = ScenarioLink.objects.get()
    page = admin.get(f"{ADMIN}{link.id}/change/")
    assert "its runs" in text_of(page)
    assert 'name="_save"' not in page.text
    assert admin.post(f"{ADMIN}{link.id}/change/").status_code == 403
    assert admin.post(f"{ADMIN}{link.id}/delete/", {"post": "yes"}).status_code == 403
    assert admin.delete(f"{API}{link.id}/").status_code == 400


def test_the_api_lists_links_and_lets_only_admins_change_them(admin, operator, viewer, ids):
    save(task("a", (4, 5)), scenario="mail", triggered_by=[{"scenario": "report"}])
    body = {"upstream": "prod:ingest", "scenario": "report", "kind": "trigger"}
    assert operator.post(API, body, "application/json").status_code == 403
    for mistake in {"kind": "inside"}, {"upstream": "nobody"}, {"tsk": "build"}:
        assert admin.post(API, body | mistake, "application/json").status_code == 400
    first, again = (admin.post(API, body, "application/json") for _ in range(2))
    assert (first.status_code, again.status_code, first.json()) == (201, 200, again.json())
    assert [it["origin"] for it in every_page(viewer, f"{API}?scenario=report&page_size=1")] == [
        "runs",
        "admin",
    ]
    assert list(every_page(viewer, f"{API}?scenario=prod:ingest")) == [first.json()]
    address = f"{API}{first.json()['id']}/"
    assert (operator.delete(address).status_code, admin.delete(address).status_code) == (403, 200)
    assert edges() == [("report", "", "trigger", "mail", "")]
