"""Setting a deadline in the form and through the API."""

import pytest

from analytics.models import Delivery
from monitor.models import Action, Expectation, Milestone
from tests.analytics.deliveries.days import of_day, on, ran, record
from tests.builders import text_of

FORM, API, JSON = "/sla/deadline/?scenario=nightly", "/api/v1/deadlines/", "application/json"
DONE = {"name": "Done", "deadline": "02:00", "history": "on"}


@pytest.fixture(autouse=True)
def nights(watch):
    watch.stop_at(on(0))
    for day in range(-40, 0):
        ran(on(day, "01:00"), 90 if day in (-35, -3, -2) else 30, tags=["core"], schedule="0 1 * * *")
    for name, tags in ("other", ["core"]), ("untagged", []):
        ran(on(-1, "03:00"), scenario=name, tasks="build", tags=tags)


def test_the_form_suggests_a_deadline_and_its_trial_is_what_the_record_then_says(admin):
    page = admin.get(FORM)
    assert page.context["form"].data["deadline"] == "01:35"
    assert "28 of the last 30 runs would have met it." in text_of(page)
    tried = text_of(
        admin.post(
            FORM,
            DONE | {"try": 1, "weekdays": ["tue", "sat"], "timezone": "Europe/London", "deadline": "03:00"},
        )
    )
    assert "Tue 2041-06-04, 03:00 BST Sat 2041-06-08, 03:00 BST Tue 2041-06-11, 03:00 BST" in tried
    assert not Expectation.objects.exists()
    assert admin.post(FORM, DONE | {"deadline": "01:35"}).status_code == 302
    assert [status for day, status in record().items() if -30 <= day < 0].count("met") == 28


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"deadline": "6 am"}, "It should be a deadline such as"),
        ({"timezone": "Mars"}, "It should be a time zone"),
        ({"holidays": "Narnia"}, "It should be a country"),
        ({"schedule": "nightly"}, "It should be a cron line"),
        ({"tasks": "loa"}, "Did you mean load?"),
        ({"tasks": "load", "tag": "core"}, "Nothing was set. other: this scenario has no task 'load'."),
    ],
)
def test_a_mistake_is_named_and_sets_nothing(admin, wrong, said):
    assert said in text_of(admin.post(FORM, DONE | wrong))
    assert not Expectation.objects.exists()


def test_one_form_sets_it_for_a_whole_tag_and_leaves_their_other_settings(admin):
    admin.put(f"{API}?scenario=other", {"schedule": "0 3 * * *", "milestones": [{"name": "Own"}]}, JSON)
    admin.post(FORM, DONE | {"tag": "core"})
    found = admin.get(API).json()["results"]
    assert [(it["scenario"], it["schedule"], [one["name"] for one in it["milestones"]]) for it in found] == [
        ("nightly", "", ["Done"]),
        ("other", "0 3 * * *", ["Own", "Done"]),
    ]


def test_a_deadline_that_was_set_by_mistake_can_be_erased_and_set_again(admin):
    admin.post(FORM, DONE | {"deadline": "01:01"})
    assert of_day(-9).status == "missed"
    admin.post(f"{FORM}&milestone=Done", {"remove": 1, "erase": "on"})
    assert record() == {}
    admin.post(FORM, DONE)
    assert (of_day(-9).status, Delivery.objects.count()) == ("met", 41)


def test_a_deadline_that_is_removed_keeps_its_record_and_is_not_applied_to_the_gap_later(admin, watch):
    admin.post(FORM, DONE)
    record()
    admin.post(f"{FORM}&milestone=Done", {"remove": 1})
    watch(on(2, "12:00"))
    admin.post(FORM, DONE)
    assert list(record())[-3:] == [-2, -1, 3]


def test_put_is_the_whole_truth_and_patch_changes_only_what_it_gives(admin):
    address = f"{API}?scenario=nightly"
    whole = {"holidays": "us", "milestones": [{"name": "A", "deadline": "+1h", "target": 99}, {"name": "B"}]}
    for _ in range(2):
        (stored,) = admin.put(address, whole, JSON).json()["results"]
    assert (stored["holidays"], Action.objects.filter(action="deadlines").count()) == ("US", 1)
    admin.patch(address, {"milestones": [{"name": "A", "deadline": "+2h"}]}, JSON)
    assert list(Milestone.objects.order_by("id").values_list("deadline", "target")) == [
        ("+2h", 99),
        ("", None),
    ]
    del stored["namespace"], stored["scenario"]
    assert admin.put(address, stored | {"milestones": stored["milestones"][:1]}, JSON).status_code == 200
    assert admin.get("/api/v1/sla/").json()["milestones"][0]["target"] == Milestone.objects.get().target == 99


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("scenario=nightly", {"milestone": []}),
        ("scenario=nightly", {"milestones": [{"name": "A", "dedline": "06:00"}]}),
        ("scenario=nightly", {"milestones": [{"name": "A"}, {"name": "A"}]}),
        ("scenario=nightly", {"milestones": [{"deadline": "06:00"}]}),
        ("scenario=nightly", []),
        ("scenario=nope", {}),
        ("tag=nope", {}),
        ("", {}),
    ],
)
def test_the_api_refuses_what_would_lose_a_deadline(admin, query, body):
    assert {send(f"{API}?{query}", body, JSON).status_code for send in (admin.put, admin.patch)} == {400}
    assert not Expectation.objects.exists()


def test_only_an_admin_sets_deadlines(operator):
    assert (
        operator.get(FORM).status_code == operator.put(f"{API}?scenario=nightly", {}, JSON).status_code == 403
    )
