"""Which services there are, and which of them a web process runs."""

import asyncio
import gc
import os
import sys
from contextlib import AbstractContextManager
from typing import Any

from analytics.advice.adviser import Adviser
from analytics.alerts.sending import Sender
from analytics.alerts.watcher import Watchdog, Watcher
from analytics.metrics.counter_totals import CounterWriter
from analytics.milestones.forecaster import Forecaster
from analytics.scenarios.digests import Digester
from analytics.sla.keeper import Keeper
from monitor.live.lazy_refresh import refresher
from monitor.live.listener import listener
from monitor.services.coordinator import running
from monitor.services.service import Service
from monitor.sources.commands.folding import ReportCollector
from monitor.sources.following import Followers
from monitor.sources.registry import SOURCES
from tasker_site.retention import Pruner

OF_SOURCES = [it.service for it in SOURCES.values() if it.service]
MOVABLE: tuple[type[Service], ...] = (
    Keeper,
    Digester,
    Forecaster,
    Adviser,
    Followers,
    Watcher,
    Pruner,
    *OF_SOURCES,
)
# The last two are there to tell of a `tasker background` that has stopped.
IN_EVERY_PROCESS: tuple[type[Service], ...] = CounterWriter, ReportCollector, Watchdog, Sender
NO_BACKGROUND = "TASKER_NO_BACKGROUND"  # how `serve` tells its workers


def services(*more: Service, movable: bool = True) -> AbstractContextManager[None]:
    # Each request leaves its template's context in a cycle. Freeing a few at a time holds no page up.
    # The rarer collections walk all that is cached, but leave out what is loaded by now.
    gc.freeze()
    gc.set_threshold(20_000, 10, 5)
    # After each wait for the database, a thread waits this long for any other that computes.
    sys.setswitchinterval(0.001)
    here = [it() for it in IN_EVERY_PROCESS + MOVABLE * movable]
    return running(*here, *more, elsewhere=[] if movable else [it.name for it in MOVABLE])


async def lifespan(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    listener.loop = asyncio.get_running_loop()
    with services(listener, refresher, movable=not os.environ.get(NO_BACKGROUND)):
        await send({"type": "lifespan.startup.complete"})
        await receive()
    await send({"type": "lifespan.shutdown.complete"})
