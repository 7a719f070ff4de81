from datetime import timedelta

import pytest
from django.utils import timezone

from analytics.milestones.loading import load_situation
from monitor.models import Run, Source
from monitor.sources.openlineage.folding import fold_pending
from tests.airflow import RUN_1, RUN_3, recorded_events
from tests.builders import saved_source, task_id, text_of
from tests.monitor.sources.mirroring import import_events, mirror_of, stored, sync

pytestmark = pytest.mark.django_db

FORM = {"name": "prod", "url": "https://airflow.test/", "credentials": "AIRFLOW", "active": "on"}
FORM |= {"namespace": "default", "poll_seconds": 2, "silent_minutes": 2}


def test_the_page_and_the_dashboard_say_when_a_source_is_silent(viewer):
    assert "No source yet" in text_of(viewer.get("/sources/"))
    now = timezone.now()
    source = saved_source(name="<prod>", url="https://airflow.test", current_as_of=now, contacted_at=now)
    assert "1 source is current" in text_of(viewer.get("/sources/"))
    assert "Stale data" not in text_of(viewer.get("/"))
    then = now - timedelta(minutes=5)
    Source.objects.update(
        current_as_of=then, contacted_at=then, failing=True, error="no answer", error_at=now
    )
    page = text_of(viewer.get("/sources/"))
    assert "The data from <prod> is not current" in page
    assert "Failing Last contact 5 min ago Lag 5 min" in page
    assert "No answer" in page
    assert "Stale data. Nothing has come from <prod> since" in text_of(viewer.get("/"))
    Source.objects.filter(id=source.id).update(active=False)
    assert "Stale data" not in text_of(viewer.get("/"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"url": "https://me:hunter2@other.test"}, "Leave the user and password out"),
        ({"url": "javascript:alert(1)"}, "should look like https://"),
        ({"credentials": "TASKER_SECRET"}, "should be AIRFLOW, or such as AIRFLOW_TEST"),
        ({"url": "https://other.test", "namespace": "x"}, "are the credentials of the source prod"),
        ({"url": "https://other.test", "credentials": "AIRFLOW_B"}, "fills the namespace default"),
    ],
)
def test_the_admin_refuses_a_source_that_would_leak_or_collide(admin, change, message):
    assert admin.post("/admin/monitor/source/add/", FORM)["Location"] == "/sources/"
    reply = admin.post("/admin/monitor/source/add/", FORM | {"name": "second"} | change)
    assert message in text_of(reply)
    assert (Source.objects.get().url, b"hunter2" in reply.content) == ("https://airflow.test", False)


def test_only_a_change_of_which_runs_reads_the_history_again(admin):
    admin.post("/admin/monitor/source/add/", FORM)
    Source.objects.update(history_read=True)
    address = f"/admin/monitor/source/{Source.objects.get().id}/change/"
    admin.post(address, FORM | {"poll_seconds": 5})
    assert Source.objects.values_list("poll_seconds", "history_read").get() == (5, True)
    admin.post(address, FORM | {"dags": "a, b*"})
    assert Source.objects.values_list("options__dags", "history_read").get() == (["a", "b*"], False)
    assert 'value="a,b*"' in admin.get(address).text


def test_a_saved_source_shares_the_runs_of_a_sync_and_inherits_them(airflow, admin):
    airflow.show_moment("run1/midflight_pool")
    sync(airflow)
    command, follower = Source.objects.get(), mirror_of(airflow)
    airflow.requests.clear()
    follower.read_history(60)
    assert not [it for it in airflow.requests if it.endswith("/taskInstances")]
    admin.post(f"/admin/monitor/source/{command.id}/delete/", {"post": "yes"})
    assert Source.objects.get().runs.count() == 3
    airflow.delete(RUN_1)
    follower.poll()
    assert stored(RUN_1).row.state == "cancelled"


def test_a_new_address_in_a_browser_corrects_the_links_of_stored_runs(airflow, admin):
    admin.post("/admin/monitor/source/add/", form := FORM | {"url": airflow.url})
    mirror_of(airflow).read_history(60)
    change = form | {"public_url": "https://airflow.test"}
    admin.post(f"/admin/monitor/source/{Source.objects.get().id}/change/", change)
    mirror_of(airflow).read_history(60)
    assert stored(RUN_3).document["url"].startswith("https://airflow.test/dags/")
    assert Source.objects.get().runs.count() == 3


def test_events_do_not_take_a_run_from_its_follower(airflow, operator):
    sync(airflow)
    operator.post("/api/v1/lineage", recorded_events("nightly"), content_type="application/json")
    fold_pending()
    assert set(Run.objects.values_list("source__kind", flat=True)) == {"sync"}


def test_a_task_and_its_run_link_to_airflow(airflow, viewer):
    sync(airflow)
    run = f"{airflow.url}/dags/warehouse_nightly/runs/{RUN_1}"
    assert f'href="{run}"' in viewer.get(f"/runs/{stored(RUN_1).row.id}/").text
    task = task_id(RUN_1, "notify")
    assert f'href="{run}/tasks/notify"' in viewer.get(f"/monitor/?task={task}").text
    assert viewer.get(f"/api/v1/tasks/{task}/").json()["url"] == f"{run}/tasks/notify"


def test_the_forecast_takes_a_task_that_has_yet_to_expand_as_it_last_did():
    events = recorded_events("nightly")
    begun = next(at for at, it in enumerate(events) if RUN_3 in str(it))
    import_events(events[: begun + 1])
    situation = load_situation(stored(RUN_3))
    usual = dict(zip(situation.past.names, situation.past.typical, strict=True))
    assert 1.5 < usual["load_partition"] < usual["load_partition[2]"] < usual["load_partition[1]"]
    assert "load_partition[1]" in situation.scheduling.run.tasks["choose_refresh"].parents
