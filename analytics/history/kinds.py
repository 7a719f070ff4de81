"""Kinds of day: a month end, a refit or a rebuild shows by the tasks that really work in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.summary import Numbers, Records, aligned, column_medians

ALIKE = 0.25  # two runs are of one kind if no more than this share of their work is in different tasks
NEARLY_AS_ALIKE = 0.15
ENOUGH_OF_A_NEW_KIND = 5
WORKING = ("running", "finished", "warning", "error")

Marks = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Day:
    """A run's tasks. One that neither works nor is skipped is still to be decided."""

    ids: NDArray[np.int64]
    works: Marks
    is_skipped: Marks

    @classmethod
    def of(cls, ids: Sequence[int], states: Sequence[str]) -> "Day":
        given = np.array(states, str)
        return cls(np.array(ids, np.int64), np.isin(given, WORKING), given == "skipped")

    def lacked_by(self, table: Records) -> Marks:
        """For aligned timings: the tasks of today that each run did without."""
        return np.asarray(np.where(self.works, np.isnan(table["end"]), table["task"] == 0) & ~self.is_skipped)

    def rarities(self, runs: Sequence[Records]) -> NDArray[np.int64]:
        """The tasks of today that most of those runs did without, the rarest first."""
        lacking = self.lacked_by(aligned(list(runs), self.ids)).sum(axis=0)
        order = np.lexsort((~self.works, -lacking))
        return np.asarray(self.ids[order[2 * lacking[order] > len(runs)]])

    def distances(self, runs: Sequence[Records]) -> Numbers:
        """The share of each run's work and today's that the other does not do."""
        table = aligned(list(runs), self.ids)
        work = np.nan_to_num(table["work"]).astype(float)
        missing = self.lacked_by(table) @ np.nan_to_num(column_medians(table["work"]))
        whole = np.array([np.nansum(it["work"], dtype=float) for it in runs])
        extra = whole - work @ ~self.is_skipped
        return np.asarray((missing + extra) / np.maximum(whole + missing, 1e-9))


def of_its_kind(distances: Numbers) -> Marks:
    """The oldest first. If only the last few are alike, the scenario has changed, and all count."""
    alike = distances <= max(ALIKE, distances.min(initial=1) + NEARLY_AS_ALIKE)
    count = int(alike.sum())
    is_a_change = count < ENOUGH_OF_A_NEW_KIND and alike[len(alike) - count :].all()
    return np.ones(len(alike), bool) if is_a_change else alike
