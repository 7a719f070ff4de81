"""Sends large simulations to the pool, so that the web process stays free to answer."""

from collections.abc import Callable
from typing import Any, TypeVar

from analytics.forecast.simulator import Plan
from analytics.forecast.unqueued import simulate_each
from monitor.analysis.summary import Numbers
from monitor.services.pool import compute_in_pool

WORTH_SENDING = 3000  # simulated tasks

Result = TypeVar("Result")


def pooled_if_large(tasks: int, work: Callable[..., Result], *arguments: Any) -> Result:
    return work(*arguments) if tasks < WORTH_SENDING else compute_in_pool(work, *arguments)


def simulate_pooled(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers]:
    return pooled_if_large(lengths.size, simulate_each, plan, lengths, delays)
