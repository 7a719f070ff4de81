"""A run is replayed with the runs that shared its limits, and advice names the place of each."""

from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.whatif.changes import Change, changed
from analytics.whatif.replay import play
from analytics.whatif.sharing import Sharer, modelled_together
from monitor.analysis.traits import Traits
from monitor.dispatch import capacities
from monitor.dispatch.files.applying import apply_files
from monitor.models import Capacity, Run
from tests.analytics.worlds import asked, played, refusal, stored
from tests.builders import at, attempt, save, scheduling_of, since_start, task, text_of

TWO_SLOTS = {"connections": {"dwh": {"limit": 2}}}


def waited(start, end, subject, *holders, since=0, reason="limit"):
    wait = {"reason": reason, "started_at": at(since), "finished_at": at(start), "subject": subject}
    return attempt(start, end, waits=[wait | {"tasks": list(holders)}] if start > since else [])


def ours(*tasks, **more):
    run = stored(0, *tasks, **more)
    Run.objects.update(dispatched=True)
    return run


def waves(size, subject, **more):
    times = played(dict.fromkeys(range(48), 8), size)
    return ours(*(task(f"t{n}", waited(*times[n], subject), after="") for n in range(48)), **more)


@pytest.fixture
def apply(db, tmp_path):
    def a_file(head, name="nightly", tasks="t0", more=""):
        listed = "".join(f"  - {{name: {it}, shell: 'true'{more}}}\n" for it in tasks.split())
        (path := tmp_path / f"{name}.yaml").write_text(f"scenario: {name}\n{head}\ntasks:\n{listed}")
        apply_files([path], "tester")
        Capacity.objects.filter(scope="installation").update(limit=32)
        return str(path)

    return a_file


def first_advice(client, run):
    first = asked(client, run, "advice")["advice"][0]
    assert client.get(f"/api/v1{first['page']}").json()["saves"] == first["saves"]
    return first


def page_of(**which):
    return f"/admin/monitor/capacity/{Capacity.objects.get(**which).id}/change/"


@settings(max_examples=150)
@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=4), min_size=2, max_size=4), st.data())
def test_dates_that_share_a_limit_go_as_a_scheduler_would_have_them(dates, data):
    work = {
        (day, n): 10 * it + 2.0 ** -(4 * day + n) for day, its in enumerate(dates) for n, it in enumerate(its)
    }
    was, limit, own = (data.draw(st.integers(*it)) for it in ((1, 4), (1, 8), (0, len(dates) - 1)))
    times, sharers = played(work, was), []
    for day, its in enumerate(dates):
        tasks = [
            task(f"t{n}", waited(*times[day, n], f"the limit of {was}"), after="") for n in range(len(its))
        ]
        run = {"key": str(day), "date": date(2026, 3, 1) + timedelta(day), "started_at": at(0), "limit": was}
        sharers.append(Sharer(day, scheduling_of(*tasks, **run).graph))
    _, model = modelled_together([sharers.pop(own), *sharers], Traits(order="dispatcher"))
    expected = max(end for (day, _), (_, end) in played(work, limit).items() if day == own)
    assert play(changed(model, [Change("limit", "", limit)])).finish() == pytest.approx(expected, abs=1e-3)


def test_the_installations_limit_is_named_with_its_page(viewer, admin, apply):
    apply("")
    run = waves(32, "the installation's limit of 32")
    first = first_advice(viewer, run)
    assert first["text"] == "Raise the installation's limit from 32 to 48: that saves 8 s."
    assert (first["subject"], first["edit"]["page"]) == ("installation", page_of(scope="installation"))
    assert "An admin changes it under Limits: limit: 48" in text_of(viewer.get(f"/runs/{run.id}/whatif/"))
    assert first["edit"]["page"] in admin.get(f"/runs/{run.id}/whatif/").content.decode()
    capacities.change(Capacity.objects.get(scope="installation").id, {"limit": 64}, "tester", "")
    done = first_advice(viewer, run)
    assert (done["text"].startswith("Already done: raise"), done["edit"]) == (True, None)
    assert done["evidence"].endswith("It has been changed to 64 since.")


def test_a_limit_is_not_said_to_save_what_the_installations_would_take_back(viewer, apply):
    path = apply("limit: 24")
    run = waves(24, "the limit of 24", limit=24)
    assert asked(viewer, run, "whatif", limit="48")["saves"] == 0
    first = first_advice(viewer, run)
    assert first["text"] == (
        "Raise the limit from 24 to 48 and the installation's limit from 32 to 48: that saves 8 s."
    )
    (other,) = first["along_with"]
    assert (first["edit"]["file"], other["subject"], other["value"]) == (path, "installation", 48)


def test_another_scheduler_knows_nothing_of_the_installations_limit(viewer, apply):
    apply("")
    run = stored(0, task("a", (0, 1), after=""), task("b", (1, 2), after="a"), scenario="theirs")
    assert "runs itself" in refusal(viewer, run, "whatif", limit="installation=1")


def test_a_connection_that_another_run_fills_is_changed_under_limits(viewer, apply):
    apply("connections: {dwh: {limit: 2}}", "hog", more=", connection: dwh")
    apply("", more=", connection: dwh")
    ours(
        *(task(it, (-1, 19), after="", connection="dwh") for it in "xy"),
        scenario="hog",
        started_at=at(-1),
        **TWO_SLOTS,
    )
    wait = waited(19, 23, "the limit of 2 on connection dwh", "x of hog/day 0", "y of hog/day 0")
    run = ours(task("t0", wait, after="", connection="dwh"), dependencies_known=True, **TWO_SLOTS)
    Run.objects.update(dependencies_known=True)
    first = first_advice(viewer, run)
    assert first["text"] == "Raise the limit on connection dwh from 2 to 3: that saves 19 s."
    assert first["edit"]["page"] == page_of(scope="connection")
    assert first["evidence"].endswith("2 scenarios use it, so no file can change it alone.")


def test_what_a_higher_limit_gains_may_go_to_the_run_that_is_ahead(viewer, apply):
    apply("limit: 2")
    for day in range(3):
        tasks = [task(it, waited(8 * day, 8 * day + 8, "the limit of 2"), after="") for it in "ab"]
        run = ours(*tasks, key=str(day), date=f"2026-03-0{day + 1}", limit=2, dependencies_known=True)
    assert [asked(viewer, run, "whatif", limit=it)["saves"] for it in (2, 3, 4, 6)] == [0, 8, 8, 16]
    assert first_advice(viewer, run)["text"] == "Raise the limit from 2 to 6: that saves 16 s."
    assert "together with 2 other runs" in asked(viewer, run, "advice")["notes"][0]


def test_a_date_that_waits_for_the_one_before_gains_what_that_gains(viewer, apply):
    apply("")
    for day in range(3):
        wait = waited(8 * day, 8 * day + 8, f"t0 of the earlier run {day - 1}", reason="earlier_date")
        load = task("t0", wait, after="", multiday="in_order")
        run = ours(load, key=str(day), date=f"2026-03-0{day + 1}", dependencies_known=True)
    answer = asked(viewer, run, "whatif", scale="t0=0.5")
    assert (answer["replayed"], answer["saves"]) == (24, 12)


def test_a_run_that_is_gone_is_taken_to_fill_the_limit_as_it_did(viewer):
    wait = waited(19, 23, "the limit of 2 on connection dwh", "x of gone/1")
    run = ours(task("t0", wait, after="", connection="dwh"), dependencies_known=True, **TWO_SLOTS)
    answer = asked(viewer, run, "whatif", limit="connection:dwh=3")
    assert (answer["replayed"], answer["saves"]) == (23, 19)
    assert "cannot be replayed" in answer["notes"][0]


def test_a_limit_that_an_admin_has_lowered_is_changed_under_limits(viewer, apply):
    apply("limit: 24")
    capacities.change(Capacity.objects.get(scope="scenario").id, {"limit": 6}, "tester", "")
    first = first_advice(viewer, waves(6, "the limit of 6", limit=6))
    assert (first["value"], first["edit"]["page"]) == (24, page_of(scope="scenario"))
    assert first["evidence"].endswith("An admin has set it to 6, where the file says 24.")


def test_an_installations_limit_that_has_been_lowered_since_is_named_too(viewer, apply):
    apply("limit: 6")
    Capacity.objects.filter(scope="installation").update(limit=4)
    first = first_advice(viewer, waves(6, "the limit of 6", limit=6))
    assert "and the installation's limit, which is 4 now, to 24" in first["text"]
    assert first["along_with"][0]["edit"]["page"] == page_of(scope="installation")


@pytest.mark.parametrize(
    ("before", "after", "starts", "saves"),
    [(4, 1, [0, 0, 0, 0, 2, 4, 6, 8], 8), (1, 5, [0, 1, 1, 1, 1, 2, 3, 3], 3)],
)
def test_a_limit_that_was_changed_in_mid_run_is_replayed_as_it_was(viewer, before, after, starts, saves):
    subjects = [f"the limit of {before if start <= 1 else after}" for start in starts]
    tasks = [task(f"t{n}", waited(start, start + 2, subjects[n]), after="") for n, start in enumerate(starts)]
    run = ours(*tasks, limit=after, limit_changes=[{"at": at(1), "before": {"limit": before}}])
    answer = asked(viewer, run, "whatif", limit="8")
    assert (answer["error"], answer["saves"]) == (0, saves)
    assert first_advice(viewer, run)["text"] == f"Raise the limit from 1 to 8: that saves {saves} s."


def test_a_run_that_is_going_is_told_of_the_connection_that_another_fills(viewer):
    now = since_start(seconds=0)
    shared = {"dependencies_known": True, **TWO_SLOTS}
    for key, start in ("old", now - 9000), ("new", now - 100):
        end = start + 900 if key == "old" else None
        save(*(task(it, (start, end), connection="dwh") for it in "xy"), scenario="hog", key=key, **shared)
    load = {"after": "pre", "connection": "dwh"}
    save(
        task("pre", (now - 7000, now - 6990)),
        task("load", (now - 6990, now - 6890), **load),
        key="old",
        **shared,
    )
    run = save(task("pre", (now - 60, now - 50)), task("load", **load), key="new", **shared).row
    Run.objects.update(dispatched=True)
    for it in Run.objects.filter(key="new"):
        asked(viewer, it, "explain")
    report = asked(viewer, run, "advice")
    assert report["advice"][0]["saves"] == pytest.approx(800, abs=60)
    assert report["advice"][0]["text"].startswith("Raise the limit on connection dwh from 2 to 3")
    assert "no ready task waited" not in " ".join(report["no_help"])


def test_a_long_backfill_is_replayed_whole(viewer):
    for day in range(60):
        holders = [f"t0 of nightly/{day - 1}"]
        tasks = [
            task(f"t{n}", waited(10 * day, 10 * day + 10, "the limit of 4", *holders), after="")
            for n in range(4)
        ]
        run = ours(
            *tasks, key=str(day), date=date(2026, 1, 1) + timedelta(day), limit=4, dependencies_known=True
        )
    assert asked(viewer, run, "whatif", limit="8")["saves"] == 300


def test_a_date_waits_past_a_cancelled_one_and_for_a_resolution(viewer):
    more = {"dependencies_known": True}
    failed = task("t0", (0, 100, "error"), state="resolved", resolved_at=at(500), multiday="in_order")
    ours(failed, key="1", date="2026-03-01", **more)
    ours(
        task("t0", state="cancelled"),
        key="2",
        date="2026-03-02",
        state="cancelled",
        finished_at=at(5),
        **more,
    )
    wait = waited(500, 600, "t0 of the earlier run 1", reason="earlier_date")
    run = ours(task("t0", wait, multiday="in_order"), key="3", date="2026-03-03", **more)
    assert asked(viewer, run, "whatif")["replayed"] == 600


def test_a_scenario_of_the_same_name_in_another_namespace_is_not_changed(viewer):
    shared = {"dependencies_known": True, "connections": {"dwh": {"limit": 1}}}
    ours(task("t0", (-1, 100), connection="dwh"), namespace="other", started_at=at(-1), **shared)
    wait = waited(100, 110, "the limit of 1 on connection dwh", "t0 of nightly/day 0")
    run = ours(task("t0", wait, connection="dwh"), **shared)
    assert asked(viewer, run, "whatif", scale="t0=0.5")["saves"] == 5
