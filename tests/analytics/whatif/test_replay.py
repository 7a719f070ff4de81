import json

import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.whatif.changes import Change, changed
from analytics.whatif.model import model_of
from analytics.whatif.outcome import near_the_path, running_in, snapshot_of_played
from analytics.whatif.replay import play
from monitor.analysis.limits import running_curve
from monitor.analysis.path import path_end, walk_back
from monitor.analysis.precedence import Precedence
from monitor.analysis.traits import Traits
from monitor.models import Run
from tests.analytics.worlds import asked, loaded_history, played, refusal, run_of, stored, thrashing
from tests.builders import ROOT, at, attempt, file, imported, scheduling_of, since_start, task, text_of
from tests.strategies import runs

WIDE = {"a": 10, "b": 10, "c": 10, "d": 10}


@st.composite
def graphs(draw):
    names = [f"t{number}" for number in range(draw(st.integers(1, 8)))]
    after = {
        it: " ".join(draw(st.sets(st.sampled_from(names[:n]), max_size=2))) for n, it in enumerate(names) if n
    }
    return {name: draw(st.integers(1, 9)) * 10 + 2.0**-n for n, name in enumerate(names)}, after


@settings(max_examples=300)
@given(
    graphs(),
    st.integers(1, 4),
    st.integers(1, 6),
    st.sampled_from([0, 0.25, 1.5]),
    st.sampled_from([0.5, 1, 2]),
)
def test_it_gives_what_a_scheduler_would_with_another_limit_and_load(graph, was, limit, crowding, factor):
    (work, after), slowdown = graph, lambda running: 1 + crowding * max(running - 1, 0)
    times = played(work, was, after, slowdown)
    # Priorities that fall along the graph fix the order, and inheriting them changes nothing.
    tasks = [task(it, times[it], after=after.get(it, ""), priority=-n) for n, it in enumerate(work)]
    table = [slowdown(running) for running in range(9)] if crowding else ()
    model = model_of(
        scheduling_of(*tasks, limit=was, started_at=at(0)), Traits(order="dispatcher"), slowdown=table
    )
    found = play(changed(model, [Change("limit", "", limit), Change("scale", "t0", factor)]))
    expected = played(work | {"t0": work["t0"] * factor}, limit, after, slowdown)
    ends = {piece.task: end for piece, end in zip(model.pieces, found.ends, strict=True)}
    assert ends == pytest.approx({name: end for name, (_, end) in expected.items()}, abs=1e-3)


@settings(max_examples=300)
@given(runs())
def test_with_no_limit_and_no_change_any_run_replays_as_it_went(run):
    scheduling = scheduling_of(*run["tasks"], started_at=at(0), finished_at=at(0), limit=99)
    replayed = play(model_of(scheduling, Traits())).finish()
    overlaps = sum(
        max(holder.end for holder in holders) - node.start
        for node in scheduling.graph.nodes
        if (holders := [it for it in scheduling.graph.could_hold(node) if it.end > node.start])
    )
    assert -1e-6 <= replayed - scheduling.run.duration <= overlaps + 1e-6  # clock skew is not replayed


@settings(max_examples=300)
@given(runs(12), st.integers(1, 4), st.sampled_from(["split", "tries", "scale"]), st.data())
def test_the_tasks_near_the_path_give_the_path_of_the_whole_run(run, limit, kind, data):
    scheduling = scheduling_of(*run["tasks"], started_at=at(0), finished_at=at(0), limit=99)
    names = st.sampled_from(list(scheduling.run.tasks))
    changes = [Change("limit", "", limit), Change(kind, data.draw(names), 2)]
    found, goal = play(changed(model_of(scheduling, Traits()), changes)), data.draw(st.none() | names)
    whole = snapshot_of_played(found, scheduling.run)
    near = snapshot_of_played(found, scheduling.run, near_the_path(found, [goal] if goal else []))

    def path_in(graph):
        last = path_end(graph, goal if goal in graph.of_task else None).node
        return last and [(it.task.name, it.ready, it.start, it.end) for it in walk_back(graph, last)]

    assert path_in(Precedence(near)) == path_in(Precedence(whole))
    assert running_in(found) == running_curve(list(whole.tasks.values()))


@pytest.mark.parametrize(
    ("change", "predicted"),
    [
        ({}, 20),
        ({"limit": "1"}, 40),
        ({"limit": "none"}, 10),
        ({"limit": ["4", "group:g=1"]}, 20),
        ({"limit": "4", "load": "dwh=1.5"}, 20),
        ({"load": "2", "weight": "a=2"}, 30),
        ({"limit": "4", "exclusive": "c,d"}, 20),
        ({"duration": "d=1m"}, 70),
        ({"scale": ["c=0.5", "d=0"]}, 15),
        ({"priority": "d=1", "task": "d"}, 10),
        ({"limit": "9", "scale": "a=4", "split": "a=2"}, 20),
    ],
)
def test_each_lever(viewer, change, predicted):
    levers = {name: {"group": "g"} for name in "ab"} | {name: {"connection": "dwh"} for name in "cd"}
    answer = asked(viewer, run_of(WIDE, 2, levers=levers), "whatif", **change)
    assert (answer["actual"], answer["replayed"], answer["predicted"]) == (20, 20, predicted)


def test_dependencies_exclusions_and_retries_can_go(viewer):
    run = stored(
        0,
        task("a", (5, 15)),
        task("b", (15, 20, "error"), (50, 60), after="a"),
        task("c", (20, 30), exclusive=["b"], after="a"),
        limit=4,
    )
    changes = {"tries": "b=1", "drop": "a,b", "together": "b,c"}
    assert asked(viewer, run, "whatif", **changes)["tasks"] == {
        name: {"start": start, "finish": start + 10} for name, start in (("a", 5), ("b", 5), ("c", 15))
    }


def test_a_sensor_ends_no_sooner_for_being_started_sooner(viewer):
    run = stored(
        0, task("a", (0, 50)), task("s", (50, 100), after="a", sensor=True), task("b", (100, 110), after="s")
    )
    assert asked(viewer, run, "whatif", scale="a=0.1")["predicted"] == 110
    assert asked(viewer, run, "whatif", scale="s=0.5")["predicted"] == 85


def test_a_limit_that_another_run_filled_holds_as_long_unless_it_is_raised(viewer):
    wait = {"reason": "limit", "subject": "the load of 2 on connection dwh", "tasks": ["x of other/1"]}
    waits = [wait | {"started_at": at(10), "finished_at": at(100)}]
    load = task("b", attempt(100, 110, waits=waits), after="a", connection="dwh")
    run = stored(0, task("a", (0, 10)), load, connections={"dwh": {"load": 2}})
    assert [asked(viewer, run, "whatif", load=f"dwh={it}")["predicted"] for it in (2, 3)] == [110, 20]


def test_each_source_keeps_its_own_order(viewer):
    def first(day, source, **priorities):
        tasks = [task("a", (0, 1)), task("b", (1, 9), after="a"), task("c", (0, 5))]
        tasks = [it | {"priority": priorities.get(it["name"], 0)} for it in tasks]
        times = asked(viewer, stored(day, *tasks, limit=2, source_system=source), "whatif", limit=1)["tasks"]
        return "".join(sorted(times, key=lambda name: times[name]["start"]))

    assert (first(0, "dbt"), first(1, "airflow", a=3, b=2, c=1), first(2, "airflow", a=2, b=1, c=3)) == (
        "acb",
        "abc",
        "cab",
    )


@pytest.mark.parametrize(("threads", "real"), [(1, 59.39), (2, 35.62), (4, 26.0)])
def test_a_real_dbt_build_predicts_those_with_fewer_threads(viewer, threads, real):
    paths = ROOT / "tests/samples/dbt/threads-8/run_results.json", ROOT / "examples/dbt/target/manifest.json"
    imported(*(file(it.name, it) for it in paths))
    assert asked(viewer, Run.objects.get(), "whatif", limit=threads)["predicted"] == pytest.approx(
        real, rel=0.05
    )


def test_it_uses_the_slowdown_that_the_history_shows(viewer):
    work, history = loaded_history()
    for limit in 3, 6:
        real = max(end for _, end in played(work, limit, slowdown=thrashing).values())
        assert asked(viewer, history[-1], "whatif", limit=limit)["predicted"] == pytest.approx(real, rel=0.08)


def test_a_run_that_is_going_changes_from_now_on(viewer):
    work = dict.fromkeys("abcd", 600)
    for day in range(5):
        run_of(work, 1, day=day)
    began = since_start(minutes=5)
    going = stored(0, task("a", (began,)), *map(task, "bcd"), key="today", limit=1, started_at=at(began))
    answer = asked(viewer, going, "whatif", limit=4)
    assert (answer["replayed"], answer["predicted"]) == pytest.approx((2400, 900), rel=0.05)
    assert answer["text"].startswith("From now on with a limit of 4")


def test_milestones_get_their_new_times(viewer):
    run = run_of(
        WIDE, 1, planned_at=at(0), milestones=[{"name": "Ready", "tasks": ["d"], "deadline": "+30s"}]
    )
    (ready,) = asked(viewer, run, "whatif", priority="d=1")["milestones"]
    assert (ready["deadline"], ready["actual"], ready["predicted"], ready["saves"]) == (
        at(30),
        at(40),
        at(10),
        30,
    )
    page = text_of(viewer.get(f"/runs/{run.id}/whatif/?priority=d=1&milestone=Ready&limit=0"))
    assert "With d at priority 1, Ready would be reached after 10 s: 30 s less." in page
    assert "Limit '0': it should be a whole number from 1" in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"limit": "2.5"}, "limit '2.5': it should be a whole number"),
        ({"scale": "a=nan"}, "it should be a number from 0 to 1,000"),
        ({"scale": "0.5"}, "write it as TASK=FACTOR"),
        ({"scale": "x=2"}, "this run has no task 'x'"),
        ({"limit": "group:x=2"}, "this run has no group or connection"),
        ({"drop": "a,b"}, "a is not a parent of b"),
        ({"milestone": "x"}, "it has Run complete"),
        ({"limt": "3"}, "limt: unknown"),
    ],
)
def test_a_bad_change_is_named(viewer, change, message):
    assert message in refusal(viewer, run_of(WIDE, 2), "whatif", **change)


def test_what_cannot_be_replayed_says_why(viewer):
    blind = stored(0, task("a", (0, 5)), dependencies_known=False)
    assert "which task waits for which" in refusal(viewer, blind, "whatif")
    assert "which task waits for which" in refusal(viewer, blind, "advice")
    assert "There is no what-if: the source does not say" in text_of(viewer.get(f"/runs/{blind.id}/whatif/"))
    failed = stored(1, task("a", (0, 5, "error")), task("b", after="a"), state="error")
    assert "kept this run from b" in refusal(viewer, failed, "whatif", task="b")
    assert "leaves out 1 task" in asked(viewer, failed, "whatif")["notes"][0]


def test_the_commands(db, capsys):
    run_of(WIDE, 4)
    run_of(WIDE, 2, day=1)
    call_command("whatif", "nightly", "--limit", "4", "--scale", "a=2", "--json")
    assert (
        json.loads(capsys.readouterr().out).items() >= {"actual": 20, "replayed": 20, "predicted": 20}.items()
    )
    for command in ("whatif", "nightly", "--limit=1"), ("advise", "nightly"), ("compare", "nightly", "day 0"):
        call_command(*command)
    printed = capsys.readouterr().out
    assert "With a limit of 1, it would take 40 s: 20 s more." in printed
    assert "1. Raise the limit from 2 to 4: that saves 10 s." in printed
    assert "10 s later than day 0: it waited 10 s longer for limits" in printed


@pytest.mark.parametrize("text", ["5400", "90m", "1.5h", "1h30m", "1 h 30 min"])
def test_a_duration_is_written_as_people_write_it(viewer, text):
    assert asked(viewer, run_of({"a": 60}, 1), "whatif", duration=f"a={text}")["predicted"] == 5400


def test_a_weight_that_can_never_fit_is_said(viewer):
    run = run_of({"a": 10, "b": 10}, 2, load=4)
    assert asked(viewer, run, "whatif", weight="a=4")["notes"] == []
    answer = asked(viewer, run, "whatif", weight="a=5")
    assert (answer["predicted"], answer["notes"][0][:33]) == (20, "a weighs more than the load of 4,")
