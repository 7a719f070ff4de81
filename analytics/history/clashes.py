"""Pairs of tasks of which one fails or crawls when they overlap, and is well when they do not."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.summary import Numbers, Records, column_medians

CRAWL = 1.4  # times its usual work, at the pace of its run
OVERLAP = 0.25  # of the shorter of the two; less counts as neither together nor apart
ENOUGH, FALSE_ALARMS = 3, 0.05
MOST_SUSPECTS, ENOUGH_FOR_A_PACE = 100, 5
CONFLICT = re.compile(r"\block|deadlock|serializ|conflict|concurrent", re.IGNORECASE)


class Failure(NamedTuple):
    """Of a first attempt. Times are seconds since its run's start."""

    run: int  # a row of the timings
    end: float
    message: str


@dataclass(frozen=True, slots=True)
class Clash:
    task: str
    other: str
    kind: Literal["fails", "crawls"]
    together: tuple[int, int]  # how often it suffered, of how often
    alone: tuple[int, int]
    apart: float  # its usual work without the other
    beside: float  # and with it


class _Trials(NamedTuple):
    runs: NDArray[np.intp]
    starts: Numbers
    ends: Numbers  # as if it were well: a task that crawls meets more others just because it does
    suffered: NDArray[np.bool_]


def clashes(timings: Records, names: Sequence[str], failures: Mapping[int, Sequence[Failure]]) -> list[Clash]:
    """`failures` are by column."""
    if len(timings) < 2 * ENOUGH and not failures:
        return []
    work = np.where(timings["succeeded"] & (timings["work"] > 0), timings["work"], np.nan).astype(float)
    slowness, usual = _slowness(work)
    suspects: list[tuple[int, Literal["fails", "crawls"], _Trials]] = [
        (task, "fails", _failing(timings, task, its, usual[task]))
        for task, its in sorted(failures.items(), key=lambda pair: -len(pair[1]))[:MOST_SUSPECTS]
        if len(its) >= ENOUGH
    ]
    lost = np.nansum(np.where(slowness >= CRAWL, work - usual, 0), axis=0)
    for task in np.argsort(-lost, kind="stable")[:MOST_SUSPECTS].tolist():
        if (slowness[:, task] >= CRAWL).sum() >= ENOUGH:
            runs = np.flatnonzero(~np.isnan(work[:, task]))
            starts = timings["end"][runs, task] - work[runs, task]
            suspects.append(
                (task, "crawls", _Trials(runs, starts, starts + usual[task], slowness[runs, task] >= CRAWL))
            )
    tested = [(task, kind, trials, _tables(timings, task, trials, usual)) for task, kind, trials in suspects]
    tests = sum(len(tables) for *_, tables in tested)
    found = []
    for task, kind, trials, tables in tested:
        table = min(tables, key=lambda it: (_chance(*it), it), default=None)
        if (
            table
            and _chance(*table) * tests <= FALSE_ALARMS
            and 3 * table[2] / table[3] <= table[0] / table[1]
        ):
            other, together, apart = tables[table]
            lengths = [
                np.nanmedian(work[trials.runs[it], task]) if kind == "crawls" else usual[task]
                for it in (apart, together)
            ]
            found.append(Clash(names[task], names[other], kind, table[:2], table[2:], *map(float, lengths)))
    return found


def _slowness(work: Numbers) -> tuple[Numbers, Numbers]:
    """Against its quick runs, since it may crawl in most; and without what slowed its whole run."""
    ordered, counts = np.sort(work, axis=0), (~np.isnan(work)).sum(axis=0)
    usual = np.nan_to_num(ordered[counts // 5, np.arange(work.shape[1])])
    slowness = work / np.where(usual > 0, usual, np.nan)
    weighty = usual >= np.median(usual) / 4
    if weighty.sum() >= ENOUGH_FOR_A_PACE:
        slowness /= np.nan_to_num(column_medians(slowness[:, weighty].T), nan=1)[:, None]
    return np.nan_to_num(slowness), usual


def _failing(timings: Records, task: int, failures: Sequence[Failure], usual: float) -> _Trials:
    own, failed = timings[:, task], {it.run: it for it in failures}
    trials = []
    for run in np.flatnonzero(~np.isnan(own["start"])).tolist():
        start, failure = float(own["start"][run]), failed.get(run)
        trials.append(
            (run, start, start + usual if usual else failure.end if failure else start, bool(failure))
        )
        # A task that always needs a second try would seem to clash with whatever runs beside its first.
        if failure and own["succeeded"][run] and CONFLICT.search(failure.message):
            again = float(own["end"][run] - own["work"][run])
            trials.append((run, again, again + usual, False))
    runs, starts, ends, suffered = np.array(trials, float).reshape(-1, 4).T
    return _Trials(runs.astype(np.intp), starts, ends, suffered.astype(bool))


Table = tuple[int, int, int, int]  # suffered together, together, suffered apart, apart
Sides = tuple[int, NDArray[np.bool_], NDArray[np.bool_]]  # the other task, and the trials on each side


def _tables(timings: Records, task: int, trials: _Trials, usual: Numbers) -> dict[Table, Sides]:
    """Of other tasks that tell the same story, the one that overlaps most."""
    starts, ends = (timings[name][trials.runs].astype(float) for name in ("start", "end"))
    overlap = np.nan_to_num(
        np.minimum(ends, trials.ends[:, None]) - np.maximum(starts, trials.starts[:, None])
    )
    shorter = np.minimum(np.nan_to_num(ends - starts), (trials.ends - trials.starts)[:, None])
    together, apart = (overlap > 0) & (overlap >= OVERLAP * shorter), overlap <= OVERLAP / 5 * shorter
    counts = [it.sum(axis=0) for it in (together[trials.suffered], together, apart[trials.suffered], apart)]
    usable = (counts[1] >= ENOUGH) & (counts[3] >= ENOUGH) & (np.arange(len(usual)) != task)
    others = np.flatnonzero(usable)
    tables: dict[Table, Sides] = {}
    for other in others[
        np.argsort(np.where(together, overlap, 0).sum(axis=0)[others], kind="stable")
    ].tolist():
        one, two, three, four = (int(it[other]) for it in counts)
        tables[one, two, three, four] = other, together[:, other], apart[:, other]
    return tables


@cache
def _chance(hits: int, together: int, others: int, apart: int) -> float:
    """Fisher's exact test: the chance that so many of its bad days fall together by luck."""
    bad = hits + others
    ways = sum(comb(together, it) * comb(apart, bad - it) for it in range(hits, min(bad, together) + 1))
    return ways / comb(together + apart, bad)
