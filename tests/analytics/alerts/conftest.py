from datetime import timedelta

import pytest
from django.utils import timezone

from analytics.alerts.watcher import checks
from analytics.milestones.stored_outlooks import refresh_outlooks
from analytics.models import Alert


class Watch:
    """The watcher's checks, under a clock that a test may put forward."""

    def __init__(self):
        self.checks, self.ahead = checks(), timedelta()

    def __call__(self, **later):
        """Gives the kinds of the alerts that are new."""
        self.ahead += timedelta(**later)
        known = set(Alert.objects.values_list("id", flat=True))
        while refresh_outlooks():
            pass
        for check in self.checks:
            check.run()
        return sorted(Alert.objects.exclude(id__in=known).values_list("kind", flat=True))

    def restart(self):
        self.checks = checks()


@pytest.fixture
def watch(db, monkeypatch, settings):
    settings.TASKER_ALERT_FUNCTION_MS = 60_000
    settings.TASKER_METRICS_CACHE_SECONDS = 0
    found, now = Watch(), timezone.now
    monkeypatch.setattr(timezone, "now", lambda: now() + found.ahead)
    return found
