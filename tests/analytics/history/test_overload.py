import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.history.overload import load_curve
from monitor.analysis.summary import TIMING


def history(beside, slowdown, seed=0, noise=0.1, slow_days=0.05):
    """`beside` has a row for each run, and a column for each task."""
    chance, beside = np.random.default_rng(seed), np.array(beside, float)
    timings = np.zeros(beside.shape, TIMING)
    own = chance.uniform(10, 200, beside.shape[1]) * chance.lognormal(0, slow_days, (len(beside), 1))
    timings["work"] = own * slowdown(beside) * chance.lognormal(0, noise, beside.shape)
    timings["beside"], timings["succeeded"] = beside, True
    return timings


def limits(*each):
    return [[limit] * 30 for limit in each for _ in range(5)]


def test_less_work_done_at_a_higher_concurrency_is_overload():
    curve = load_curve(history(limits(2, 4, 8, 12), lambda at: np.maximum(at / 4, 1) ** 1.5))
    assert curve.best.concurrency == pytest.approx(4)
    assert [it.concurrency for it in curve.overloaded] == pytest.approx([8, 12])
    assert curve.levels[-1].throughput == pytest.approx(3**-0.5, abs=0.06)


@pytest.mark.parametrize("slowdown", [np.ones_like, np.sqrt, lambda at: np.maximum(at / 4, 1)])
def test_slower_tasks_that_still_get_as_much_done_are_not(slowdown):
    curves = [load_curve(history(limits(2, 4, 8, 12), slowdown, seed)) for seed in range(30)]
    assert all(curve.best for curve in curves)
    assert sum(bool(curve.overloaded) for curve in curves) <= 1


def test_long_tasks_that_always_run_in_the_busy_phase_tell_nothing():
    timings = history([[2] * 15 + [10] * 15] * 20, lambda at: np.where(at > 5, 50, 1))
    assert load_curve(timings).best is None


@pytest.mark.parametrize("beside", [limits(4), [*limits(4), [12] * 30], np.empty((0, 3)), np.empty((3, 0))])
def test_too_little_variation_cannot_tell(beside):
    assert load_curve(history(beside, lambda at: at**2)).best is None


@given(st.integers(0, 10_000))
def test_the_slowdowns_are_those_of_a_plain_weighted_regression(seed):
    beside = np.random.default_rng(seed).choice([1, 3, 6], (12, 8))
    timings = history(beside, np.sqrt, seed, noise=0.02, slow_days=0)
    work = timings["work"].astype(float)
    weights = np.sqrt(np.tile(np.median(work, axis=0), 12))
    design = np.column_stack([beside.ravel() == 3, beside.ravel() == 6, np.tile(np.eye(8), (12, 1))])
    effects = np.linalg.lstsq(design * weights[:, None], np.log(work).ravel() * weights)[0]
    assert [it.slowdown for it in load_curve(timings).levels] == pytest.approx(
        [1, *np.exp(effects[:2])], rel=1e-4
    )
