import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.backends import db
from django.db.models import F
from django.urls import reverse

from monitor.accounts.sessions import SessionStore
from monitor.lib.composed import composed_once
from monitor.lib.postgres import Ids
from monitor.models import Run, Task
from monitor.store.read import listed_runs, listed_tasks
from tests.history import store_last_day

pytestmark = pytest.mark.django_db


def loaded(model):
    """All that it holds, and whatever came with it."""
    if not hasattr(model, "_state"):
        return model
    related = {name: it and vars(it) | {"_state": None} for name, it in model._state.fields_cache.items()}
    return type(model), vars(model) | {"_state": (model._state.db, model._state.adding, related)}


@pytest.mark.parametrize(
    "query",
    [
        lambda ids, key: Run.objects.filter(ids.of("id")).select_related("scenario").order_by("-id"),
        lambda ids, key: Run.objects.filter(key=key).defer("details", "date"),
        lambda ids, key: Run.objects.filter(key__startswith="new%").order_by("id"),
        lambda ids, key: (
            Run.objects.exclude(key=key).order_by("id").values_list("task_states", "listed_at")[:7]
        ),
        lambda ids, key: (
            Task.objects.filter(ids.of("run_id")).order_by("id").values_list("parents", "run__key")
        ),
        lambda ids, key: User.objects.select_related("profile"),
    ],
)
def test_it_gives_what_the_orm_gives_and_keeps_no_rows(query):
    composed = composed_once(query)
    User.objects.create_user("without a profile")
    for runs, key in (3, "active 0"), (9, "new 5"), (9, "it's 100%s"):
        store_last_day(runs, 2)
        ids = Ids(Run.objects.values_list("id", flat=True)[1:])
        assert list(map(loaded, composed(ids, key))) == list(map(loaded, query(ids, key)))
    assert composed(Ids(), "") == list(query(Ids(), ""))


def test_listed_rows_are_those_of_the_orm_in_its_order():
    store_last_day(30, 5)
    Task.objects.filter(level=1).update(details={"map_label": "100%"})
    runs = Run.objects.filter(key__contains="1").order_by(F("duration").desc(nulls_last=True), "-id")[2:11]
    tasks = Task.objects.order_by("named_task__name", "-started_at", "id")[25:75]
    assert list(map(loaded, listed_runs([it.id for it in runs]))) == list(
        map(loaded, runs.select_related("scenario"))
    )
    by_the_orm = tasks.select_related("named_task").defer("parents", "children")
    assert list(map(loaded, listed_tasks([it.id for it in tasks]))) == list(map(loaded, by_the_orm))
    assert listed_runs([]) == []


def test_a_sign_in_from_before_an_upgrade_lasts_until_it_expires():
    earlier = db.SessionStore()
    earlier["user"] = "ada"
    earlier.save()
    assert SessionStore(earlier.session_key)["user"] == "ada"
    earlier.set_expiry(-1)
    earlier.save()
    assert (dict(expired := SessionStore(earlier.session_key)), expired.session_key) == ({}, None)


def test_a_damaged_cookie_leads_to_the_sign_in(client):
    reply = client.get("/monitor/", headers={"Cookie": 'tasker_session="aaaaaaaa\\000bb"'})
    assert (reply.status_code, reply.url.partition("?")[0]) == (302, reverse("login"))
