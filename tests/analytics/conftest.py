from datetime import timedelta

import pytest
from django.utils import timezone

from analytics.alerts.watcher import checks
from analytics.models import Alert
from analytics.sla.keeper import bring_up_to_date
from monitor.lib import cache
from tests.forecasting import refresh_outlooks


class Watch:
    """The keeper, the forecaster and the watcher's checks, under a clock that a test may move or stop."""

    def __init__(self):
        self.checks, self.ahead, self.stopped_at = checks(), timedelta(), None

    def __call__(self, at=None, forecasting=True, **later):
        """Gives the kinds of the alerts that are new."""
        self.ahead += timedelta(**later)
        if at:
            self.stop_at(at)
        known = set(Alert.objects.values_list("id", flat=True))
        bring_up_to_date()
        while forecasting and refresh_outlooks():
            pass
        for check in self.checks:
            check.run()
        return sorted(Alert.objects.exclude(id__in=known).values_list("kind", flat=True))

    def stop_at(self, moment):
        self.stopped_at, self.ahead = moment, timedelta()

    def restart(self):
        self.checks = checks()
        cache.clear()


@pytest.fixture
def watch(db, monkeypatch, settings):
    settings.TASKER_ALERT_FUNCTION_MS = 60_000
    settings.TASKER_METRICS_CACHE_SECONDS = 0
    found, now = Watch(), timezone.now
    monkeypatch.setattr(timezone, "now", lambda: (found.stopped_at or now()) + found.ahead)
    return found
