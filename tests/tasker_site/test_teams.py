"""One team's view of every screen and list, its receivers, and the owners that an admin sets."""

import json

import pytest
from django.core.management import call_command

from analytics.alerts.watcher import checks
from analytics.models import Alert, Notification, Receiver
from analytics.models.alerts import OF_A_SCENARIO
from monitor.models import Action, Run, Scenario
from monitor.store.removal import remove_runs
from tests.builders import attempt, save, saved_source, since_start, task, text_of
from tests.forecasting import refresh_outlooks

PAGES = ["/", "/monitor/", "/scenarios/", "/stats/", "/stats/bottlenecks/", "/alerts/", "/map/"]
PAGES += ["/sla/?from=2020-01-01&to=2099-01-01", "/search/?q=a", "/sla/deadline/"]
LISTS = "scenarios runs tasks attempts alerts deliveries milestones errors links readiness contexts"
LISTS += " analytics/slowest-runs analytics/slowest-tasks"
TEAMS = {"owner": "finance", "tag": "daily", "namespace": "books"}


def troubled(name, **more):
    """A run that has failed and missed its deadline, and a running one that it started."""
    start = since_start(minutes=20)
    failed = task(f"{name}_load", attempt(start + 9, start + 99, "error", message="bad"), retry_limit=1)
    due = [{"name": "Ready", "tasks": [f"{name}_load"], "deadline": "+1m"}]
    save(task("first", (start, start + 9)), failed, scenario=name, milestones=due, timezone="UTC", **more)
    return save(
        task("a", (start + 100,)),
        scenario=f"{name}_after",
        triggered_by=[{"scenario": name, "key": "1"}],
        **more,
    )


def raise_alerts():
    while refresh_outlooks():
        pass
    for check in checks():
        check.run()


@pytest.fixture
def teams(db):
    ours = troubled("ledger", owners=["finance"], tags=["daily"], namespace="books")
    return ours.row, troubled("campaign", owners=["marketing"], tags=["weekly"]).row


def choose(client, back="/", **team):
    return client.post("/accounts/team/", {"next": back, **team})


@pytest.mark.parametrize("kind", TEAMS)
def test_each_part_narrows_every_screen_and_every_list(admin, teams, kind):
    raise_alerts()
    Alert.objects.exclude(kind__in=OF_A_SCENARIO).delete()  # these concern every team
    team = f"{kind}={TEAMS[kind]}"
    for page in PAGES:
        narrowed = admin.get(f"{page}{'&' if '?' in page else '?'}{team}", follow=True).text
        assert ("ledger" in narrowed, "campaign" in narrowed) == (True, False), page
        assert "campaign" in admin.get(page, follow=True).text, page
    for name in LISTS.split():
        both, ours = (admin.get(f"/api/v1/{name}/?{it}").json()["results"] for it in ("", team))
        assert 2 * len(ours) == len(both) > 0, name
        assert "campaign" not in json.dumps(ours), name
    for name in "analytics/bottlenecks/?", "sla/?from=2020-01-01&to=2099-01-01&":
        narrowed = admin.get(f"/api/v1/{name}{team}").text
        assert ("ledger" in narrowed, "campaign" in narrowed) == (True, False), name
    trends = admin.get(f"/stats/bottlenecks/?{team}").context
    assert (trends["trends"].performance_trends["1h"].throughput, trends["now"]["active"]) == (2, 1)
    curves = (admin.get(f"/api/v1/parallelism/?{it}").json()["curves"]["running"]["y"] for it in ("", team))
    assert list(map(max, curves)) == [2, 1]


def test_the_parts_must_all_match(viewer, teams):
    assert viewer.get("/api/v1/runs/?owner=finance&tag=weekly").json()["results"] == []
    assert viewer.get("/api/v1/runs/?owner=finance&tag=daily&namespace=books").json()["results"]


def test_a_team_is_chosen_once_and_then_stands_in_every_url(viewer, admin, teams):
    assert (
        choose(viewer, "/monitor/?owner=marketing&run_page=3&chip=error", owner="finance").url
        == "/monitor/?chip=error&owner=finance"
    )
    viewer.logout()
    viewer.force_login(viewer.user)
    for page in "/", "/monitor/", "/scenarios/", "/dispatcher/", "/alerts/", "/sla/", "/stats/", "/search/":
        assert viewer.get(page).url == f"{page}?owner=finance"
    assert 'href="/sla/?owner=finance"' in viewer.get("/sources/").text
    assert "campaign" in viewer.get("/scenarios/?teams=all").text
    assert "campaign" in viewer.get("/scenarios/?owner=marketing").text
    assert admin.get("/scenarios/").status_code == 200
    choose(viewer, owner="finance", all="")
    assert "campaign" in viewer.get("/scenarios/").text


def test_a_link_to_another_teams_run_opens_and_one_to_ones_own_keeps_the_team(viewer, teams):
    ours, theirs = teams
    choose(viewer, owner="finance")
    for link in (
        f"/monitor/?run={theirs.id}",
        "/monitor/?scenario=campaign",
        "/stats/?scenario=campaign",
        f"/?run={theirs.id}",
    ):
        assert "campaign" in text_of(viewer.get(link))
    assert viewer.get(f"/monitor/?run={ours.id}").url.endswith("&owner=finance")


def test_a_refresh_which_viewers_share_never_depends_on_the_remembered_team(viewer, teams):
    choose(viewer, owner="finance")
    page = viewer.get("/", headers={"HX-Request": "true", "Tasker-As-Of": "0"})
    assert ("campaign" in page.text, "finance" in page.text) == (True, False)


def test_choosing_leads_nowhere_but_into_the_console(viewer):
    assert {choose(viewer, it).url for it in ("https://example.org/", "//example.org", "")} == {"/"}


def test_a_receiver_follows_an_owner_or_a_tag(teams):
    saved_source(url="https://airflow.test", failing=True, error="down", silent_minutes=0)
    follows = {"by owner": {"owners": ["finance"]}, "by tag": {"tags": ["weekly"]}, "all": {}}
    follows |= {"either": {"owners": ["finance"], "scenarios": ["campaign"]}, "nobody": {"owners": ["daily"]}}
    for name, fields in follows.items():
        Receiver.objects.create(name=name, url="json://127.0.0.1:1", **fields)
    raise_alerts()
    told = {
        name: {it.alert.subject for it in Notification.objects.filter(receiver__name=name)}
        for name in follows
    }
    ours, theirs = {"books:ledger"}, {"default:campaign"}
    assert told == {
        "by owner": ours,
        "by tag": theirs,
        "either": ours | theirs,
        "nobody": set(),
        "all": ours | theirs | {"prod", ""},
    }


def test_a_silent_source_is_every_teams_concern(viewer, teams):
    Alert.objects.create(key="k", kind="source_silent", subject="prod", title="prod is silent", page="/")
    assert "prod is silent" in viewer.get("/alerts/?owner=finance").text


def test_no_source_overwrites_the_owners_that_an_admin_set(admin, operator):
    def rerun(key, owner):
        save(task("a", (key, key + 1)), key=str(key), owners=[owner], tags=[owner])
        return Scenario.objects.values_list("owners", "tags").get()

    def set_to(client, owners):
        return client.patch(
            f"/api/v1/scenarios/{Scenario.objects.get().id}/", {"owners": owners}, "application/json"
        )

    rerun(0, "airflow")
    assert set_to(operator, ["finance"]).status_code == 403
    assert set_to(admin, ["finance", "finance", "ops"]).json()["owners"] == ["finance", "ops"]
    assert rerun(1, "root") == (["finance", "ops"], ["root"])
    assert set_to(admin, None).json()["owners"] == ["root"]
    assert rerun(2, "data") == (["data"], ["data"])
    assert [it.text for it in Action.objects.order_by("id")] == [
        "set the owners to finance and ops",
        "gave the owners back to the source",
    ]
    set_to(admin, ["finance"])
    remove_runs(Run.objects.all())
    assert rerun(3, "airflow") == (["finance"], ["airflow"])


def test_the_admin_changes_only_a_scenarios_owners(admin):
    scenario = save(task("a", (0, 1)), owners=["airflow"]).row.scenario
    page = f"/admin/monitor/scenario/{scenario.id}/"

    def saved(**form):
        assert admin.post(f"{page}change/", form).status_code == 302
        return Scenario.objects.values_list("name", "owners", "owners_set_by_admin").get()

    assert saved(owners="airflow") == ("nightly", ["airflow"], False)
    assert saved(owners="finance, ops", name="other") == ("nightly", ["finance", "ops"], True)
    assert saved(owners="finance,ops", from_source="on") == ("nightly", ["airflow"], False)
    assert admin.post(f"{page}delete/", {"post": "yes"}).status_code == 403


def test_the_sla_command_takes_a_namespace(teams, capsys):
    call_command("sla", "--namespace", "books", "--from", "2020-01-01", "--to", "2099-01-01", "--json")
    printed = capsys.readouterr().out
    assert ("ledger" in printed, "campaign" in printed) == (True, False)


def test_owners_survive_a_run_without_any_and_a_late_one_and_follow_a_removal(db):
    def owners_after(key, **labels):
        save(task("a", (key, key + 1)), key=str(key), **labels)
        return Scenario.objects.get().owners

    assert [owners_after(5, owners=["finance"]), owners_after(6), owners_after(1, owners=["old"])] == [
        ["finance"]
    ] * 3
    assert owners_after(7, owners=["wrong"]) == ["wrong"]
    for key in range(10, 65):
        assert owners_after(key, tags=["daily"]) == ["wrong"]
    remove_runs(Run.objects.filter(key="7"))
    assert Scenario.objects.get().owners == ["finance"]


def test_a_name_that_two_namespaces_have_means_the_teams(viewer):
    for namespace in "default", "staging":
        save(task("a", (0, 1)), namespace=namespace)
    query = {"namespace": "staging", "scenario": "nightly"}
    assert viewer.get("/stats/", query).context["scenario"].namespace == "staging"
    assert viewer.get("/map/", query).context["centre"].name == ("staging", "nightly")
    assert viewer.get("/search/scenarios/?q=night").json()["names"] == ["default:nightly", "staging:nightly"]
