"""What each web process does beside answering requests."""

import asyncio
import gc
import sys
from contextlib import ExitStack
from typing import Any

from analytics.advice.adviser import advising
from analytics.alerts.sending import sending
from analytics.alerts.watcher import watching
from analytics.metrics.counter_totals import reporting
from analytics.milestones.forecaster import forecasting
from monitor.following.folding import folding
from monitor.following.following import following
from monitor.live.listener import listener
from tasker_site.retention import pruning

DUTIES = forecasting, advising, following, folding, watching, sending, reporting, pruning


async def lifespan(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    # A large run is many small objects, so collections are rare, and leave out all that is loaded by now.
    # Each second one also takes what has outlived the last, or expired results would pile up for hours.
    gc.freeze()
    gc.set_threshold(200_000, 1, 1)
    # After each wait for the database, a request waits this long for any thread that computes.
    sys.setswitchinterval(0.001)
    listening = asyncio.create_task(listener.run())
    with ExitStack() as duties:
        for duty in DUTIES:
            duties.enter_context(duty())
        await send({"type": "lifespan.startup.complete"})
        await receive()
    listening.cancel()
    await asyncio.wait([listening])
    await send({"type": "lifespan.shutdown.complete"})
