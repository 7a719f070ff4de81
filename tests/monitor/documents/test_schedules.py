from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from monitor.documents.schedules import Schedule, deadline_after


def time(text):
    return text and datetime.fromisoformat(f"{text}Z")


@pytest.mark.parametrize(
    ("planned", "deadline", "due"),
    [
        ("2023-03-11T09:00", "06:00", "2023-03-11T14:00"),
        ("2023-03-12T09:00", "06:00", "2023-03-12T13:00"),
        ("2023-03-12T09:00", "02:30", "2023-03-12T10:30"),  # it does not exist, and comes at 03:30
        ("2023-11-05T07:00", "01:30", "2023-11-05T08:30"),  # it comes twice
        ("2023-03-11T14:00", "6:00", "2023-03-12T13:00"),
        ("2023-03-11T09:00", "06:00+1d", "2023-03-12T13:00"),
        ("2023-03-12T09:00", "+1h30m", "2023-03-12T10:30"),
    ],
)
def test_a_deadline_is_the_first_such_time_after_the_planned_start(planned, deadline, due):
    assert deadline_after(time(planned), deadline, ZoneInfo("America/Los_Angeles")) == time(due)


@pytest.mark.parametrize(
    ("cron", "start", "tick"),
    [
        ("0 1 * * *", "2026-03-14T00:50", "2026-03-14T01:00"),
        ("0 1 * * *", "2026-03-14T01:00", "2026-03-14T01:00"),
        ("0 1 * * *", "2026-03-14T19:00", "2026-03-14T01:00"),
        ("*/10 * * * *", "2026-03-14T01:06", "2026-03-14T01:00"),
    ],
)
def test_a_run_belongs_to_the_tick_before_it_unless_it_is_a_little_early(cron, start, tick):
    assert Schedule(cron, ZoneInfo("UTC")).tick_of(time(start)) == time(tick)
