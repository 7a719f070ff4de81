import threading

import pytest

from analytics.alerts.watcher import Check, Watchdog, Watcher
from analytics.models import Alert
from monitor.models import Heartbeat
from monitor.services.coordinator import running
from monitor.services.service import Service
from tests.builders import save, since_start, task
from tests.processes import until


def titles():
    return sorted(Alert.objects.filter(ended_at=None).values_list("title", flat=True))


def test_the_watchdog_tells_of_a_stuck_watcher_and_of_others_in_trouble(services, settings):
    settings.TASKER_ALERT_SERVICE_MINUTES = 0
    watcher, broken, watchdog, let_go = Watcher(), Service(), Watchdog(), threading.Event()
    watcher.checks = [Check("stall", lambda: let_go.wait(60) and [])]
    watcher.first_after, watcher.stuck_after, broken.name, broken.longest_backoff = 0, 0, "thing", 0.01
    with running(watcher, broken, elsewhere=["forecaster"]):
        all_three = ["The alert watcher is stuck", "The forecaster is not running", "The thing keeps failing"]
        until(lambda: watchdog.step() and titles() == all_three)
        watcher.stuck_after, broken.step = 60, lambda: 600
        let_go.set()
        until(lambda: watchdog.step() and titles() == all_three[1:2])
    assert Alert.objects.count() == 3


def test_trouble_must_last_two_minutes(services, watch):
    with running(Watchdog(), elsewhere=["forecaster"]):
        until(Heartbeat.objects.exists)
        assert (watch(), watch(minutes=1), watch(minutes=1.1)) == ([], [], ["service_down"])


def test_a_check_that_fails_fails_the_watcher_and_costs_no_other_its_alerts(db):
    save(task("load", (since_start(seconds=9), since_start(seconds=5), "error"), retry_limit=1))
    watcher = Watcher()
    watcher.checks.insert(0, Check("stall", lambda: 1 / 0))
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            watcher.step()
    assert "nightly/1 is blocked" in titles()
