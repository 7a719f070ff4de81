from datetime import timedelta
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.history.reference import comparable, usual_start
from analytics.history.trend import SHORTEST_STRETCH, best_cuts, trend
from monitor.analysis.summary import PastRun, column_medians
from tests.builders import START

DAYS = np.arange(60)


def past(days, seconds=None, iterations=None):
    return [
        PastRun(
            *(at, str(at), None, iterations and iterations[at], None, "finished", None),
            *(START + timedelta(days=float(day)), 1, 1, 1 if seconds is None else seconds[at], 1, 1),
        )
        for at, day in enumerate(days)
    ]


def trends(shape, days=DAYS, times=40, **more):
    runs = past(days, **more)
    return [
        trend(runs, np.exp(7 + shape + np.random.default_rng(seed).normal(0, 0.07, len(days))))
        for seed in range(times)
    ]


@given(st.lists(st.integers(0, 9), min_size=4, max_size=15), st.integers(1, 30))
def test_the_cuts_cost_no_more_than_any_others(values, penalty):
    values = np.array(values, float)

    def cost(cuts):
        parts = np.split(values, cuts)
        if min(map(len, parts)) < SHORTEST_STRETCH:
            return np.inf
        return sum(((part - part.mean()) ** 2).sum() for part in parts) + penalty * len(cuts)

    every = (cuts for count in range(3) for cuts in combinations(range(1, len(values)), count))
    assert cost(best_cuts(values, penalty)) == pytest.approx(min(map(cost, every)))


@given(st.lists(st.lists(st.sampled_from([np.nan, 1, 2, 5, 9]), min_size=3, max_size=3), min_size=1))
def test_column_medians_leave_out_what_is_unknown(rows):
    table = np.array(rows)
    known = [column[~np.isnan(column)] for column in table.T]
    np.testing.assert_equal(column_medians(table), [np.median(it) if len(it) else np.nan for it in known])


@pytest.mark.parametrize(
    "shape",
    [
        0 * DAYS,
        2.0 * (DAYS == 30),
        2.0 * (DAYS == 59),
        1.0 * (DAYS > 56),
        -0.7 * (DAYS % 7 > 4),
        0.3 * np.sin(DAYS * 2 * np.pi / 7),
    ],
    ids=["noise", "an outlier", "the last one", "the last three", "quiet weekends", "a smooth week"],
)
def test_noise_outliers_and_a_weekly_rhythm_are_no_change(shape):
    assert sum(bool(it.steps or it.percent_a_week) for it in trends(shape)) <= 1


@pytest.mark.parametrize("rhythm", [0, -0.7])
def test_a_step_has_its_day_and_its_size(rhythm):
    for found in trends(np.log(1.38) * (DAYS >= 41) + rhythm * (DAYS % 7 > 4), times=10):
        (step,) = found.steps
        assert (step.position, step.change) == (pytest.approx(41, abs=1), pytest.approx(0.38, abs=0.08))
        assert found.percent_a_week == 0


def test_a_drift_is_not_taken_for_steps_and_is_found_beside_one():
    drift = np.log(1.04) * DAYS / 7
    for found in trends(drift, times=10):
        assert (found.steps, found.percent_a_week) == ([], pytest.approx(4, abs=1))
    for found in trends(drift - 0.5 * (DAYS >= 20), times=10):
        assert ([it.position for it in found.steps], found.percent_a_week) == (
            [20],
            pytest.approx(4, abs=1.6),
        )


def test_of_hourly_runs_one_bad_day_is_an_outlier_and_a_step_has_its_run():
    days = np.arange(30 * 24) / 24
    for found in trends(1.0 * (days // 1 == 8) + 0.6 * (days >= 20.5), days, times=3):
        assert [it.position for it in found.steps] == [20 * 24 + 12]


def test_a_new_short_iteration_does_not_make_the_scenario_faster():
    days = np.sort([*DAYS, *(DAYS[30:] + 0.3), *(DAYS[30:] + 0.4)])
    short = days % 1 > 0
    for found in trends(-2.0 * short, days, times=5, iterations=["delta" if it else "full" for it in short]):
        assert found.steps == []


def test_too_few_runs_tell_nothing_and_equal_ones_are_steady():
    assert trend([], []) is trend(past(DAYS[:7]), [1] * 7) is None
    assert trend(past(DAYS), [0] * 60).steps == trend(past([0] * 9), [5] * 9).steps == []


def test_the_reference_is_of_the_same_iteration_and_of_weekdays_like_this_one():
    runs = past(DAYS, [100 if (START + timedelta(int(day))).weekday() < 6 else 300 for day in DAYS])
    sunday, monday = (START + timedelta(64)).date(), (START + timedelta(65)).date()
    assert {it.duration for it in comparable(runs, None, sunday, 1)} == {300}
    assert {it.duration for it in comparable(runs, "new", monday, 1)} == {100}
    assert comparable(runs, None, monday, tasks=2) == []
    mixed = past(DAYS[:8], iterations=["a", "b"] * 4)
    assert [it.id for it in comparable(mixed, "b", monday, 1)] == [1, 3, 5, 7]


def test_the_usual_start_is_the_nearest_habit():
    def usual(days, hours):
        found = usual_start(
            [it.started_at for it in past(days)], START + timedelta(10, hours=hours), START.tzinfo
        )
        return found and (found - START - timedelta(10)) / timedelta(hours=1)

    assert usual(DAYS[:10], hours=6) == usual(DAYS[:10], hours=-3) == 0
    assert usual(np.arange(20) / 2, hours=13) == 12
    assert usual(DAYS[:10] * 0.87, hours=1) is usual(DAYS[:2], hours=1) is None
