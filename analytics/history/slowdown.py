"""Which tasks account for the difference between two sets of runs."""

from dataclasses import dataclass

import numpy as np

from analytics.history.noise import CLEAR
from monitor.analysis.summary import Numbers, Records, column_medians

MOST_TASKS = 5
NOTABLE = 0.08  # of the change in the run's duration
BROAD = 0.1  # the middle task changed by this much


@dataclass(frozen=True, slots=True)
class Culprit:
    named_id: int
    before: float | None  # its usual seconds, retries included; None where the runs lacked it
    after: float | None
    critical_share: float  # of the runs in which it was slow, those with it on the critical path


@dataclass(frozen=True, slots=True)
class Account:
    tasks: list[Culprit]
    more_tasks: int
    waiting: float  # how much longer the critical path waited; 0 where that explains little
    all_tasks: float  # 0.2 where most tasks take 20% longer; 0 where they do not


def account_for(before: Records, after: Records, named_ids: list[int], change: float) -> Account:
    """Takes aligned timings, and by how many seconds the run's duration changed."""
    sign, lengths = np.sign(change), [_lengths(runs) for runs in (before, after)]
    old, new = map(column_medians, lengths)
    growth = sign * (np.nan_to_num(new) - np.nan_to_num(old))
    error = np.hypot(*map(_standard_error, lengths))
    on_path = (after if change > 0 else before)["critical"].mean(axis=0)
    changed = np.flatnonzero((growth >= NOTABLE * abs(change)) & (growth > CLEAR * error))
    waiting = _path_waits(after) - _path_waits(before)
    waits_matter = sign * waiting >= 3 * NOTABLE * abs(change)
    # Off the path, a task delays the run only by keeping others waiting.
    if on_path[changed].any() and not waits_matter:
        changed = changed[on_path[changed] > 0]
    ranked = changed[np.lexsort((-growth[changed], -growth[changed] * on_path[changed]))]
    both = (old > 0) & (new > 0)
    broad = float(np.median(new[both] / old[both])) - 1 if both.sum() > MOST_TASKS else 0
    return Account(
        [
            Culprit(named_ids[at], _known(old[at]), _known(new[at]), float(on_path[at]))
            for at in ranked[:MOST_TASKS]
        ],
        max(len(ranked) - MOST_TASKS, 0),
        waiting if waits_matter else 0,
        broad if abs(broad) >= BROAD else 0,
    )


def _lengths(runs: Records) -> Numbers:
    return np.where(runs["succeeded"], runs["end"] - runs["start"], np.nan)


def _standard_error(lengths: Numbers) -> Numbers:
    spread = 1.48 * column_medians(np.abs(lengths - column_medians(lengths)))
    counts = np.maximum((~np.isnan(lengths)).sum(axis=0), 1)
    return np.asarray(np.nan_to_num(1.25 * spread / np.sqrt(counts)))


def _path_waits(runs: Records) -> float:
    return float(np.median(np.nansum(np.where(runs["critical"], runs["start"] - runs["ready"], 0), axis=1)))


def _known(seconds: float) -> float | None:
    return None if np.isnan(seconds) else round(float(seconds), 3)
