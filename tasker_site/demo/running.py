"""Really runs the example scenarios while the demo serves."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from analytics.resources.gauges import HostGauge
from analytics.resources.store import store_samples
from monitor.dispatch.actions import cancel_run, set_paused
from monitor.dispatch.files.applying import apply_files
from monitor.dispatch.leadership import dispatch
from monitor.dispatch.starting import start_runs
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.assets import DATA
from monitor.lib.refusals import Refusal
from monitor.models import AppliedScenario, Execution, Run, Scenario
from monitor.services.coordinator import running
from monitor.services.service import Service
from monitor.store.write import store
from tasker_site.demo import estate
from tasker_site.demo.simulate import NAMESPACE

WHO = "the demo"
FOLDER = DATA / "examples/scenarios"
STEP_SECONDS = 10


@contextmanager
def examples_running() -> Iterator[None]:
    os.environ["EXAMPLE_DWH_URL"] = settings.DATABASE_ADDRESS
    apply_files(sorted(FOLDER.rglob("*.yaml")), WHO, examples_in=NAMESPACE)
    for name in "churn_scores", "shop_orders", "priority", "weights":
        _start(name)
    today = timezone.localdate()
    start_runs(_example("multiday"), WHO, today - timedelta(days=2), today)
    try:
        with running(Examples()):
            yield
    finally:
        _stop_examples()


def _example(name: str) -> Scenario:
    return Scenario.objects.get(namespace=NAMESPACE, name=name)


def _start(name: str) -> None:
    start_runs(_example(name), WHO, iteration=f"{timezone.localtime():%H%M%S}")


class Examples(Service):
    name, first_after, must_close = "demo", STEP_SECONDS, True

    def __init__(self) -> None:
        super().__init__()
        self._gauge = HostGauge("this machine")

    def step(self) -> float:
        store_samples(self._gauge.read(timezone.now()), examples=True)
        with suppress(Refusal, Scenario.DoesNotExist):  # someone has retired or removed it
            if not _example("churn_scores").runs.filter(state__in=ACTIVE_RUN_STATES).exists():
                _start("churn_scores")
        if report := Run.objects.filter(
            scenario__is_example=True, scenario__name="reporting", state="running"
        ).first():
            store(estate.cycle_so_far(report.planned_at or report.listed_at, timezone.now()), examples=True)
        return STEP_SECONDS


def _stop_examples() -> None:
    """A later `serve` must not go on with them, and no process of theirs may stay behind."""
    for applied in AppliedScenario.objects.filter(scenario__is_example=True, paused=False).exclude(
        schedule=""
    ):
        set_paused(applied.scenario, True, WHO, "It has stopped.")
    active = list(Run.objects.filter(scenario__is_example=True, dispatched=True, state__in=ACTIVE_RUN_STATES))
    for run in active:
        with suppress(Refusal):  # it has ended meanwhile
            cancel_run(run, WHO, "It has stopped.")
    in_flight, until = Execution.objects.filter(run_id__in=[run.id for run in active]), time.monotonic() + 5
    dispatch(lambda: not in_flight.exists() or time.monotonic() > until, only=())
