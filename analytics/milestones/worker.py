"""Simulates in another process, so that the web process stays free to answer."""

import os
import signal

from loky import get_reusable_executor

from analytics.forecast.simulator import Plan, simulate_each
from analytics.history.noise import Numbers

WORTH_SENDING = 3000  # simulated tasks
IDLE_SECONDS = 60


def simulate_aside(plan: Plan, lengths: Numbers, delays: Numbers) -> tuple[Numbers, Numbers]:
    if lengths.size < WORTH_SENDING:
        return simulate_each(plan, lengths, delays)
    executor = get_reusable_executor(
        max_workers=2,
        timeout=IDLE_SECONDS,
        initializer=_step_back,
    )
    result: tuple[Numbers, Numbers] = executor.submit(simulate_each, plan, lengths, delays).result()
    return result


def _step_back() -> None:
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
