"""Whether a run is slower than is allowed, and by more than its reference varies."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Literal

from analytics.history.reference import ENOUGH_RUNS
from monitor.lib.wording import count, duration

Outcome = Literal["passed", "within_noise", "too_few_runs", "failed"]

# Three standard deviations, counted in median absolute ones, which a rare long run cannot move.
DEVIATIONS = 3 * 1.4826


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    slower_by: float  # seconds, like the next two
    allowed: float
    noise: float | None
    text: str


def verdict_of(
    seconds: float, usual: float, durations: Sequence[float], allowed: float, subject: str = "It"
) -> Verdict:
    """`durations` are those of the reference's runs, and `usual` is what they stand for."""
    more, noise = seconds - usual, noise_of(durations, usual)
    size = f"{duration(abs(more))} ({abs(more) / (usual or inf):.0%})"
    against = "its reference" if subject == "It" else "in the reference"
    change = f"{subject} took {size} {'longer' if more > 0 else 'less'} than {against}"
    over = f"{change}, where {duration(allowed)} is allowed"
    outcome: Outcome
    if more <= allowed:
        outcome, text = "passed", f"Passed. {change}, and the limit is {duration(allowed)} longer."
    elif noise is None:
        few = count(len(durations), "run")
        outcome, text = "too_few_runs", f"Not judged. {over}, but {few} cannot show how much runs vary."
    elif more <= noise:
        outcome, text = "within_noise", f"Passed. {over}, but its runs vary by {duration(noise)}."
    else:
        outcome, text = "failed", f"Failed. {over} and its runs vary by {duration(noise)}."
    return Verdict(outcome, more, allowed, noise, text)


def noise_of(durations: Sequence[float], usual: float) -> float | None:
    """How much longer than usual a run can take by chance. One long run in ten counts as a mishap."""
    if len(durations) < ENOUGH_RUNS:
        return None
    longest = sorted(durations)[-1 - len(durations) // 10]
    return max(spread_of(durations, usual), longest - usual)


def spread_of(values: Sequence[float], usual: float) -> float:
    return DEVIATIONS * median(abs(it - usual) for it in values)
