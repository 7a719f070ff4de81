"""How much of a milestone's typical work was done over time, today and in the reference runs."""

from dataclasses import dataclass

import numpy as np

from analytics.forecast.past import Past
from monitor.analysis.blockers import undelivered
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.summary import Numbers, Records, column_medians
from monitor.documents.states import COMPLETED

POINTS = 60
MOST_OF_A_RUNNING_TASK = 0.95
BEHIND_SHARE, BEHIND_SECONDS = 0.08, 1  # of the usual time to the milestone
SPREADS, SLOW_SHARE = 1.5, 0.1


@dataclass(frozen=True, slots=True)
class Progress:
    """Times are seconds since the run's start."""

    times: Numbers
    actual: Numbers  # up to the present
    reference: Numbers | None
    actual_now: float
    reference_now: float | None
    fell_behind: tuple[float, str | None] | None  # when, and during which task


def progress(
    run: Snapshot, today: Records, past: Past, scope: list[int], now: float, until: float
) -> Progress:
    """`today` is aligned as the reference is. The curves reach to `until`; `now` may lie beyond."""
    weights = past.typical[scope] + 1e-9
    times = np.unique(np.append(np.linspace(0, max(until, 1e-3), POINTS), np.clip(now, 0, until)))
    present = int(np.searchsorted(times, np.clip(now, 0, until)))
    curve = _todays_shares(run, today[scope], past, scope, np.append(times[: present + 1], np.inf))
    actual, actual_now = curve[:-1], min(float(curve[-1]), 1)
    if not len(past.timings):
        return Progress(times, actual, None, actual_now, None, None)
    curves = np.array([_past_shares(its[scope], weights, np.append(times, now)) for its in past.timings])
    reference = np.median(curves[:, :-1], axis=0)
    moment = _fell_behind(times, actual, reference, past, scope)
    behind = None if moment is None else _during(today[scope], past, scope, moment, until / (POINTS - 1))
    return Progress(times, actual, reference, actual_now, float(np.median(curves[:, -1])), behind)


def _todays_shares(run: Snapshot, today: Records, past: Past, scope: list[int], times: Numbers) -> Numbers:
    """A task that overruns stands still just short of its whole share, until it ends."""
    states, typical = [run.tasks[past.names[at]].state for at in scope], past.typical[scope] + 1e-9
    failed, running = undelivered(run), np.array([it == "running" for it in states])
    done = np.array(
        [it in COMPLETED and past.names[at] not in failed for at, it in zip(scope, states, strict=True)]
    )
    work, end = np.nan_to_num(today["work"]).astype(float), np.nan_to_num(today["end"]).astype(float)
    open_ended = (running | (work > typical)) & past.known[scope]
    moving = np.where(open_ended, np.minimum(work, MOST_OF_A_RUNNING_TASK * typical), work)
    gradual = np.where(open_ended, moving, typical * done)
    shares = _shares(end - work, end - work + moving, gradual, times) + _shares(
        end, end, done * (typical - gradual), times
    )
    return np.asarray(shares / typical.sum())


def _past_shares(timings: Records, weights: Numbers, times: Numbers) -> Numbers:
    timed = ~np.isnan(timings["end"])
    if not timed.any():
        return np.ones(len(times))
    end = timings["end"][timed].astype(float)
    return _shares(
        end - np.nan_to_num(timings["work"][timed]), end, weights[timed] / weights[timed].sum(), times
    )


def _shares(start: Numbers, end: Numbers, weights: Numbers, times: Numbers) -> Numbers:
    """Each task's weight accrues evenly over its work."""
    elapsed = (times[:, None] - end) / np.maximum(end - start, 1e-6) + 1
    return np.asarray((np.clip(elapsed, 0, 1) * weights).sum(axis=1))


def _fell_behind(
    times: Numbers, actual: Numbers, reference: Numbers, past: Past, scope: list[int]
) -> float | None:
    """The last moment at which it had less than a fifth of the lag that it has now."""
    usual = past.usual_finish(scope) or 0
    # The latest moment at which the reference had done no more, so that a usual pause is no lag.
    matching = np.interp(actual + 1e-6, reference + np.arange(len(times)) * 1e-12, times)
    lag = times[: len(actual)] - np.minimum(matching, usual)
    finishes = np.fmax.reduce(past.timings["end"][:, scope], axis=1, initial=0)
    spread = 1.48 * np.median(np.abs(finishes - usual)) * min(times[len(actual) - 1] / max(usual, 1e-9), 1)
    if lag[-1] < max(BEHIND_SHARE * usual, SPREADS * spread, BEHIND_SECONDS):
        return None
    return float(times[np.flatnonzero(lag <= lag[-1] / 5).max(initial=0)])


def _during(
    today: Records, past: Past, scope: list[int], moment: float, step: float
) -> tuple[float, str | None]:
    """Of the tasks at work then, the one that overran most, if any did. The moment is known to a `step`."""
    usual = np.nan_to_num(column_medians((past.timings["end"] - past.timings["start"])[:, scope]))
    overrun = np.nan_to_num(today["end"] - today["start"]) - usual
    is_slow = past.known[scope] & (overrun > np.maximum(SLOW_SHARE * usual, step / 4))
    overrun = np.where(is_slow & (today["start"] < moment + step) & (today["end"] > moment), overrun, 0)
    # One that has ended off the path delayed nothing.
    best = overrun * (today["critical"] | ~today["succeeded"]) if today["critical"].any() else overrun
    if best.max() <= 0:
        return moment, None
    return max(moment, float(today["start"][best.argmax()])), past.names[scope[int(best.argmax())]]
