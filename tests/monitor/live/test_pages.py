from tests.builders import save, signed_in, task, text_of

REFRESH = {"HX-Request": "true", "Tasker-As-Of": "1"}


def test_a_refresh_names_all_whom_it_would_suit_and_holds_nothing_of_one_user(viewer, operator):
    save(task("first", (0, 1)))
    other = signed_in("viewer", "another")
    reply, audience = other.get("/monitor/", headers=REFRESH), "Tasker-Audience"
    assert [word in reply.text for word in ("first", "csrf", "another")] == [True, False, False]
    assert viewer.head("/monitor/", headers=REFRESH)[audience] == reply[audience]
    assert operator.head("/monitor/", headers=REFRESH)[audience] != reply[audience]
    viewer.post("/accounts/preferences/", {"timezone": "Asia/Tokyo"})
    assert viewer.head("/monitor/", headers=REFRESH)[audience] != reply[audience]


def test_a_whole_page_is_never_shared(viewer):
    assert "Tasker-Audience" not in viewer.get("/monitor/", headers={"Tasker-As-Of": "1"})


def test_a_run_that_is_shared_follows_its_writes(viewer):
    run = save(task("a", (0, 60)))
    assert "Finished in 1 min" in text_of(viewer.get(run.row.get_absolute_url()))
    save(task("b", (60, 120), after="a"))
    assert "Finished in 2 min" in text_of(viewer.get(run.row.get_absolute_url()))
