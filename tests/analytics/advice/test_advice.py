from dataclasses import replace
from datetime import timedelta
from random import Random

import numpy as np
import pytest
from django.utils import timezone

from analytics.advice import adviser
from analytics.explaining.best_advice import for_cards, key_of
from analytics.history.clashes import Failure, clashes
from analytics.milestones.outlook import cached_outlook
from analytics.models import StoredAdvice
from analytics.whatif.parsing import Goal
from monitor.analysis.summary import TIMING
from monitor.dispatch.files.applying import apply_files
from monitor.models import Run
from tests.analytics.worlds import asked, loaded_history, played, run_of, stored, thrashing
from tests.builders import at, attempt, task, text_of

FILE = """\
scenario: nightly
limit: 1
connections:
  dwh: {}
tasks:
  - name: a
    shell: "true"
  - name: b
    shell: "true"
    priority: 0
"""


def levers(report):
    return {(it["lever"], it["subject"]): it for it in report["advice"]}


def test_each_saving_is_what_its_link_shows(viewer):
    run = run_of({"long": 60, **{f"t{n}": 20 for n in range(6)}}, 2)
    report = asked(viewer, run, "advice")
    assert (report["advice"][0]["lever"], report["advice"][0]["value"], report["advice"][0]["saves"]) == (
        "limit",
        3,
        40,
    )
    assert "A limit above 3 gains next to nothing more." in report["no_help"]
    for it in report["advice"]:
        assert viewer.get(f"/api/v1{it['page']}").json()["saves"] == it["saves"]


def test_a_slot_that_would_lengthen_the_run_is_not_offered(viewer):
    work = {str(n): 60 * length for n, length in enumerate([3, 2, 2, 2, 4, 4, 4, 4, 9], 1)}
    after = {**dict.fromkeys("5678", "4"), "9": "1"}
    report = asked(
        viewer, run_of(work, 3, after, levers={it: {"priority": -int(it)} for it in work}), "advice"
    )
    assert ("limit", "run") not in levers(report)
    assert "A limit above 3 gains next to nothing, and one of 4 costs 3 min." in report["no_help"]


def test_overload_gets_a_lower_limit_that_really_is_near_the_best(viewer):
    work, history = loaded_history()
    real = {n: max(end for _, end in played(work, n, slowdown=thrashing).values()) for n in range(1, 13)}
    report = asked(viewer, history[-1], "advice")
    first = report["advice"][0]
    assert (first["lever"], report["runs"]) == ("limit", 3)
    assert real[first["value"]] <= 1.03 * min(real.values())
    assert first["saves"] == pytest.approx(real[12] - real[first["value"]], rel=0.05)
    assert asked(viewer, history[-1], "explain")["diagnosis"][-1] == first["text"]


def test_tasks_that_do_not_compete_get_no_lower_limit(viewer):
    _, history = loaded_history(slowdown=lambda running: 1)
    assert asked(viewer, history[-1], "advice")["advice"][0]["text"].startswith(
        "Raise the limit from 12 to 24"
    )


def test_priority_is_for_the_chosen_milestone_and_cannot_help_one_that_needs_all(viewer):
    milestones = [{"name": "Early", "tasks": ["d"], "deadline": "+30s"}, {"name": "All", "tasks": ["z"]}]
    run = run_of(dict.fromkeys("abcdz", 10), 1, {"z": "a b c d"}, planned_at=at(0), milestones=milestones)
    assert levers(asked(viewer, run, "advice", milestone="Early"))["priority", "d"]["saves"] == 30
    assert (
        "Priority cannot help: it needs 100% of the run's work first."
        in asked(viewer, run, "advice", milestone="All")["no_help"]
    )
    early, everything = asked(viewer, run, "explain")["milestones"]
    assert (early["status"], everything["advice"]) == ("missed", None)
    assert early["advice"].endswith(" that saves 30 s. It would have met its deadline, with 20 s to spare.")
    assert early["advice"] in text_of(
        viewer.get(f"/runs/{run.id}/", headers={"HX-Request": "true", "Tasker-As-Of": "0"})
    )


def test_a_card_gets_neither_another_deadlines_margin_nor_another_runs_advice(db):
    milestones = [{"name": "Early", "tasks": ["d"], "deadline": "+30s"}]
    run = run_of(dict.fromkeys("abcd", 10), 1, {}, planned_at=at(0), milestones=milestones)
    row = Run.objects.get(id=run.id)
    (missed,) = cached_outlook(row).cards
    tighter = replace(missed, deadline=missed.deadline - timedelta(seconds=5))
    to_come = replace(missed, status="late", deadline=timezone.now(), expected_at=timezone.now())
    advice = for_cards([(row, missed), (row, tighter), (row, to_come)], wait=True)
    assert {key: it.outcome for key, it in advice.items()} == {
        key_of(row, missed): "It would have met its deadline, with 20 s to spare.",
        key_of(row, tighter): "It would have met its deadline, with 15 s to spare.",
    }


def test_weights_splits_and_a_long_task_that_does_not_matter(viewer):
    heavy = task("heavy", (0, 50), weight=4, connection="dwh")
    chain = task("b", (50, 90), connection="dwh"), task("c", (90, 130), after="b")
    report = asked(
        viewer, stored(0, heavy, *chain, task("aside", (0, 100)), connections={"dwh": {"load": 4}}), "advice"
    )
    found = levers(report)
    assert (found["weight", "heavy"]["value"], found["weight", "heavy"]["saves"]) == (2, 30)
    assert (found["load", "connection:dwh"]["value"], found["speed_up", "heavy"]["saves"]) == (5, 25)
    assert "Speeding up aside, the longest task, gains next to nothing." in report["no_help"]
    tail = asked(viewer, run_of({"a": 5, "b": 5, "tail": 100}, 4, day=1, scenario="other"), "advice")
    assert [(it["lever"], it["saves"]) for it in tail["advice"]] == [("speed_up", 50), ("split", 50)]


def test_retries_that_help_and_retries_that_never_do(viewer):
    flaky = stored(0, task("a", attempt(0, 10, "error", message="reset"), (40, 50)))
    advice = levers(asked(viewer, flaky, "advice"))["retry", "a"]
    assert advice["text"] == "Get a through at its first try: that saves 40 s."
    assert advice["evidence"] == "Its first try failed in 1 of 1 run. It said: “reset”"
    doomed = stored(0, task("a", *((n * 40, n * 40 + 10, "error") for n in range(3))), scenario="doomed")
    assert ("retry", "a") not in levers(asked(viewer, doomed, "advice"))
    tries = [(n * 40, n * 40 + 10, "error") for n in range(3)]
    spared = stored(0, task("a", *tries), task("b", (90, 95), after="a"), scenario="spared", state="finished")
    assert asked(viewer, spared, "explain")["diagnosis"][-1] == "Stop retrying a: that saves 1 min 20 s."


def test_a_failed_run_is_told_what_failed_and_what_that_holds_up(viewer):
    run = stored(0, task("a", (0, 10, "error"), (40, 50, "error")), task("b", after="a"), state="error")
    assert asked(viewer, run, "advice")["failure"].startswith("a failed, which holds up b. Fix that first")
    assert "saves" not in " ".join(asked(viewer, run, "explain")["diagnosis"])
    assert "a failed, which holds up b." in text_of(viewer.get(f"/runs/{run.id}/whatif/"))


def test_a_saving_is_this_runs_with_the_usual_one_beside_it(viewer):
    milestones = [{"name": "All", "tasks": ["b"], "deadline": "+30s"}]
    for day, seconds in enumerate([3, 3, 3, 3, 80]):
        run = run_of({"a": 1, "b": seconds}, 1, {"b": "a"}, day=day, planned_at=at(0), milestones=milestones)
    first = asked(viewer, run, "advice")["advice"][0]
    assert first["text"] == "Make b twice as fast: that saves 40 s in this run, and usually 1.5 s."
    assert (first["saves"], first["saves_usually"]) == (
        viewer.get(f"/api/v1{first['page']}").json()["saves"],
        1.5,
    )
    assert asked(viewer, run, "explain")["milestones"][0]["advice"].endswith(
        "It would still have been 11 s late."
    )


@pytest.mark.parametrize(("short", "lever"), [(20, "limit"), (10, "speed_up")])
def test_a_setting_ranks_first_unless_it_saves_far_less(viewer, short, lever):
    run = run_of({"short": short, "long": 100}, 1, {"long": ""}, dependencies_known=True)
    assert asked(viewer, run, "advice")["advice"][0]["lever"] == lever


@pytest.mark.parametrize("harm", ["fails", "crawls"])
def test_a_pair_that_suffers_when_it_overlaps_is_to_be_parted(viewer, harm):
    for day in range(12):
        start = 10 if day % 2 else 70
        tries = {"fails": [(start, 65, "error"), (200, 230)], "crawls": [(start, start + 200)]}[harm]
        load = task("load", *(tries if day % 2 else [(start, start + 30)]), after="feed")
        run = stored(
            day,
            task("reindex", (0, 60)),
            task("feed", (0, start)),
            load,
            task("other", (0, 300 - day % 3), sensor=True),
        )
    advice = levers(asked(viewer, run, "advice", task="load"))["exclusive", "load"]
    assert (advice["value"], advice["saves_here"]) == ("reindex", {"fails": 140, "crawls": 120}[harm])
    assert (
        "6 of the 6 times that they overlapped, and 0 of the 6 times that they did not" in advice["evidence"]
    )


def test_chance_makes_next_to_no_pairs():
    found = 0
    for seed in range(40):
        dice, table, failures = Random(seed), np.zeros((30, 40), TIMING), {}
        for run, column in np.ndindex(table.shape):
            start, work = dice.uniform(0, 300), 30 * dice.lognormvariate(0, 0.3) * dice.choice([1, 1, 1, 3])
            table[run, column] = column + 1, start, start, start + work, work, 1, 0, True, False
            if column < 5 and dice.random() < 0.3:
                failures.setdefault(column, []).append(Failure(run, start + 1, "no"))
        found += len(clashes(table, [str(it) for it in range(40)], failures))
    assert found <= 2


def test_our_own_scenarios_get_the_line_to_change(viewer, tmp_path):
    (path := tmp_path / "nightly.yaml").write_text(FILE)
    apply_files([path], "tester")
    run = run_of({"a": 10, "b": 10}, 1)
    Run.objects.update(dispatched=True)
    found = levers(asked(viewer, run, "advice", task="b"))
    edits = {key: (it["edit"]["line"], it["edit"]["text"]) for key, it in found.items()}
    assert (
        edits.items() >= {("limit", "run"): (2, "limit: 2"), ("priority", "b"): (10, "priority: 1")}.items()
    )
    assert (edits["speed_up", "a"], found["limit", "run"]["edit"]["file"]) == ((6, "name: a"), str(path))
    path.write_text(f"# moved down\n{FILE}")
    apply_files([path], "tester")
    assert levers(asked(viewer, run, "advice", task="b"))["limit", "run"]["edit"]["line"] == 3


def test_a_page_does_not_wait_for_advice_and_only_one_process_works_it_out(viewer):
    run = run_of(dict.fromkeys("ab", 10), 1)
    assert "Trying changes…" in text_of(viewer.get(f"/runs/{run.id}/whatif/"))
    StoredAdvice.objects.update(asked_at=None, claimed_at=timezone.now())  # as another process takes it
    viewer.get(f"/runs/{run.id}/whatif/")
    assert (adviser.Adviser().step(), StoredAdvice.objects.get().report) == (adviser.IDLE_SECONDS, None)
    StoredAdvice.objects.update(claimed_at=timezone.now() - adviser.ABANDONED)
    viewer.get(f"/runs/{run.id}/whatif/")
    assert [adviser.Adviser().step() for _ in range(2)] == [0, adviser.IDLE_SECONDS]
    assert "10 s Raise the limit from 1 to 2" in text_of(viewer.get(f"/runs/{run.id}/whatif/"))
    assert "Raise the limit from 1 to 2: that saves 10 s. All advice" in text_of(
        viewer.get(f"/runs/{run.id}/")
    )


def test_advice_that_a_viewer_is_waiting_for_goes_first_and_then_the_latest(db, monkeypatch):
    run, order = run_of(dict.fromkeys("abc", 10), 1), []
    for name, urgent in ("a", False), ("b", True), ("c", False):
        adviser.advice_at_hand([(run, Goal("task", name))], urgent)
    monkeypatch.setattr(adviser, "PAGE_FIRST", timedelta())
    while adviser.Adviser().step() == 0:
        order += {it.goal for it in StoredAdvice.objects.exclude(report=None)} - set(order)
    assert order == ["task=b", "task=c", "task=a"]


def test_limits_that_bind_together_are_named_together(viewer):
    names = "abcdef"
    run = run_of(
        dict.fromkeys(names, 60), 2, levers={it: {"group": "g"} for it in names}, groups={"g": {"limit": 2}}
    )
    report = asked(viewer, run, "advice")
    assert report["advice"][0]["text"] == (
        "Raise the limit from 2 to 6 and the limit on group g from 2 to 6: that saves 2 min."
    )
    assert "above 2 gains" not in " ".join(report["no_help"])
