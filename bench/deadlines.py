"""How soon a miss alerts among 2,000 scenarios, and what a month's report costs on a long history."""

import time
from datetime import datetime, timedelta
from statistics import median

from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from analytics.models import Delivery, Notification, Receiver
from analytics.sla.keeper import bring_up_to_date
from bench.harness import seconds, serving, sql, verdict
from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.store.write import store
from tasker_site.database import database
from tests.processes import until
from tests.receivers import webhook

SCENARIOS, SINGLY, REPORTED = 2000, 10, 100
DAY = timedelta(days=1)
COLUMNS = [it.column for it in Delivery._meta.concrete_fields if it.column not in ("id", "deadline", "date")]
COPY_BACK = f"""
INSERT INTO analytics_delivery (deadline, date, {", ".join(COLUMNS)})
SELECT deadline - copy * interval '31 days', date - copy * 31, {", ".join(COLUMNS)}
FROM analytics_delivery, generate_series(1, 35) copy
WHERE ended_at IS NOT NULL AND date >= %s ORDER BY copy DESC
"""


def run(scenario: str, start: datetime, minutes: float | None, deadline: str, **more: object) -> RunDocument:
    attempt = {"started_at": start} | (
        {} if minutes is None else {"finished_at": start + timedelta(minutes=minutes)}
    )
    milestones = [{"name": "Done", "tasks": ["a"], "deadline": deadline}]
    tasks = [{"name": "a", "attempts": [attempt]}]
    return validated(
        {
            "scenario": scenario,
            "key": str(start),
            "planned_at": start,
            "milestones": milestones,
            "tasks": tasks,
            **more,
        }
    )


def report_cost() -> None:
    first = (timezone.now() - 40 * DAY).replace(day=1, hour=1, minute=0, second=0, microsecond=0)
    days = [it for it in (first + n * DAY for n in range(31)) if it.month == first.month]
    store(
        [
            run(f"report {n}", day, 70 if (n + day.day) % 20 == 0 else 30, "+1h", owners=[f"team {n % 5}"])
            for n in range(REPORTED)
            for day in days
        ]
    )
    took = seconds(bring_up_to_date)
    print(f"Recording a history: {Delivery.objects.count() / took:,.0f} deliveries a second")
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_user("viewer"))

    def costs() -> list[float]:
        sql("VACUUM ANALYZE")
        addresses = f"/sla/?month={first:%Y-%m}", f"/api/v1/sla/?month={first:%Y-%m}"
        assert all(client.get(it).status_code == 200 for it in addresses)
        return [median(seconds(lambda it=it: client.get(it)) for _ in range(15)) for it in addresses]

    short, month = costs(), Delivery.objects.count()
    sql(COPY_BACK, first.date())
    for name, before, after in zip(("page", "API"), short, costs(), strict=True):
        print(
            f"A month's {name}: {before * 1000:.0f} ms with {month:,} deliveries, {after * 1000:.0f} ms with"
            f" {Delivery.objects.count():,}: {after / before:.2f}× {verdict(after / before, 1.5)}"
        )


def alert_delays() -> None:
    """Every scenario has a run that never ends. A few are due one by one, and then all the others at once."""
    start = timezone.now().replace(microsecond=0)
    due = [100 + 3 * n if n < SINGLY else 110 + 3 * SINGLY for n in range(SCENARIOS)]
    store([run(f"due {n}", start, None, f"+{it}s") for n, it in enumerate(due)])
    with webhook() as hook:
        Receiver.objects.create(name="on call", url=hook.url, kinds=["milestone_missed"])
        with serving("--no-dispatcher"):
            sent = Notification.objects.filter(sent_at__isnull=False)
            time.sleep(max(due) - (timezone.now() - start).total_seconds())  # so that asking slows nothing
            until(lambda: time.sleep(0.5) or sent.count() == SCENARIOS)
    times = {
        subject: at for subject, *at in sent.values_list("alert__subject", "alert__raised_at", "sent_at")
    }
    for name, numbers in (
        ("One by one", range(SINGLY)),
        (f"{SCENARIOS - SINGLY:,} at once", range(SINGLY, SCENARIOS)),
    ):
        raised, taken = (
            max((times[f"default:due {n}"][at] - start).total_seconds() - due[n] for n in numbers)
            for at in (0, 1)
        )
        print(f"{name}: raised within {raised:.1f} s, and taken within {taken:.1f} s {verdict(taken, 5)}")


if __name__ == "__main__":
    with database():
        report_cost()
        alert_delays()
