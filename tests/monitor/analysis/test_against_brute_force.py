import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from monitor.analysis.figures import figures
from monitor.analysis.spans import Curve, common, joined, without
from monitor.documents.levels import levels
from tests.builders import path_of, scheduling_of, shares
from tests.monitor.analysis.brute_force import Model
from tests.strategies import runs


@st.composite
def runs_with_a_target(draw):
    run = draw(runs())
    ran = sorted(task["name"] for task in run["tasks"] if task["attempts"])
    assume(ran)
    return run, draw(st.sampled_from([None, None, *ran]))


def analysed(run, target, **more):
    return path_of(
        *run["tasks"], target=target, started_at=run["started_at"], finished_at=run["finished_at"], **more
    )


@settings(max_examples=1000)
@given(runs_with_a_target())
def test_the_path_gain_and_slack_follow_their_definitions(case):
    run, target = case
    model, path = Model(run), analysed(run, target)
    expected = model.shares(target)

    assert shares(path) == [step[:4] for step in expected]
    assert path.wait + path.retry + path.work == model.goal(target)
    gains = [model.goal(target) - model.goal(target, counted, -work) for *_, work, counted in expected]
    assert [link.gain for link in path.links] == gains
    assert path.slack == model.slack(target)


@given(runs_with_a_target(), st.sampled_from([{}, {"limit": 1}, {"limit": 2}, {"load": 2}]), st.randoms())
def test_reasons_add_up_to_each_wait_whatever_the_order_of_the_input(case, limits, chance):
    run, target = case
    path = analysed(run, target, **limits)
    for link in path.links:
        assert sum(reason.seconds for reason in link.reasons) == pytest.approx(link.step.wait, abs=1e-6)

    chance.shuffle(run["tasks"])
    for task in run["tasks"]:
        chance.shuffle(task["after"])
    shuffled = analysed(run, target, **limits)
    assert shares(shuffled) == shares(path)
    assert [link.reasons for link in shuffled.links] == [link.reasons for link in path.links]


@given(runs())
def test_the_curve_and_the_figures_match_a_count_at_every_instant(run):
    scheduling, attempts = (
        scheduling_of(*run["tasks"], started_at=run["started_at"], finished_at=run["finished_at"]),
        Model(run).all,
    )
    instants = [quarter / 4 for quarter in range(int(scheduling.run.duration * 4))]
    running = [sum(it.start <= instant < it.end for it in attempts) for instant in instants]

    for level in set(running):
        spans = scheduling.running.where(
            lambda value, level=level: value == level, 0, scheduling.run.duration
        )
        assert sum(end - start for start, end in spans) == running.count(level) / 4
    assert scheduling.running.peak == max(running, default=0)
    assert figures(scheduling.run).processing_time == sum(running) / 4
    assert figures(scheduling.run).busy_time == sum(map(bool, running)) / 4


@given(runs(most=12))
def test_a_level_is_the_longest_chain_from_a_root(run):
    parents = {task["name"]: task["after"] for task in run["tasks"]}

    def longest_chain(name):
        return max((1 + longest_chain(parent) for parent in parents[name]), default=0)

    found = levels(parents)
    assert found == {name: longest_chain(name) for name in parents}
    assert all(
        list(found).index(parent) < list(found).index(name) for name in found for parent in parents[name]
    )


SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 6)).map(lambda it: (it[0], it[0] + it[1])))


@given(SPANS, SPANS)
def test_spans_behave_as_sets_of_instants(these, those):
    def instants(spans):
        return {instant for start, end in spans for instant in range(int(start), int(end))}

    assert instants(joined(these)) == instants(these)
    assert instants(common(joined(these), joined(those))) == instants(these) & instants(those)
    assert instants(without(joined(these), joined(those))) == instants(these) - instants(those)


@given(SPANS, st.integers(2, 8))
def test_a_thinned_curve_keeps_its_peak_and_its_end(spans, points):
    curve = Curve.of((start, end, 1) for start, end in spans)
    thinned = curve.thinned(points)
    assert thinned.peak == curve.peak
    assert thinned.values[-1:] == curve.values[-1:]
    assert len(thinned.times) <= points + 2
