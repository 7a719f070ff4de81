"""Simulates in another process, so that the web process stays free to answer."""

import os
import signal
from collections.abc import Callable
from typing import Any, TypeVar

from loky import get_reusable_executor

from analytics.forecast.simulator import Plan, simulate_each
from monitor.analysis.summary import Numbers

WORTH_SENDING = 3000  # simulated tasks
IDLE_SECONDS = 60

Result = TypeVar("Result")


def aside(tasks: int, work: Callable[..., Result], *arguments: Any) -> Result:
    if tasks < WORTH_SENDING:
        return work(*arguments)
    executor = get_reusable_executor(max_workers=2, timeout=IDLE_SECONDS, initializer=_step_back)
    result: Result = executor.submit(work, *arguments).result()
    return result


def simulate_aside(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers]:
    return aside(lengths.size, simulate_each, plan, lengths, delays)


def _step_back() -> None:
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
