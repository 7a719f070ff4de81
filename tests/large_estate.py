"""Many linked scenarios with daily schedules, some of them running. The benchmarks use this too.

They come in families of four: an ingest starts a model, which a report and an export wait for. Those two have
deadlines. The families are spread over the day, but for those that are running now.
"""

from datetime import timedelta
from random import Random

from django.utils import timezone

from monitor.documents.defaults import settle
from monitor.documents.rewind import rewound
from monitor.documents.validation import validated
from monitor.store.write import store

GRAPH = {"a": [], "b": ["a"], "c": ["a"], "d": ["b"], "e": ["c"], "f": ["d", "e"]}
# What starts each, and how many minutes after its family it is due.
FAMILY = {"ingest": (None, 0), "model": ("ingest", 16), "report": ("model", 32), "export": ("model", 32)}
TASK_SECONDS, WITH_DEADLINES = (150, 210), 2  # days


class Family:
    def __init__(self, number, start):
        self.number, self.start = number, start.replace(second=0, microsecond=0)

    def name(self, role):
        return f"{role}_{self.number:04}"

    def run(self, role, days_ago):
        """As it ends, whenever that is."""
        (parent, minutes), dice = FAMILY[role], Random(f"{self.number} {role} {days_ago}")
        start, ends, tasks = self.start + timedelta(days=-days_ago, minutes=minutes), {}, []
        for name, after in GRAPH.items():
            began = max((ends[it] for it in after), default=start) + timedelta(seconds=1)
            ends[name] = began + timedelta(seconds=dice.uniform(*TASK_SECONDS))
            attempt = {"started_at": began, "finished_at": ends[name], "outcome": "finished"}
            tasks.append({"name": name, "after": after, "retry_limit": 1, "attempts": [attempt]})
        key = f"{self.start - timedelta(days=days_ago):%Y-%m-%d}"
        run = {
            "scenario": self.name(role),
            "key": key,
            "planned_at": start,
            "started_at": start,
            "tasks": tasks,
        }
        run |= {"owners": [f"team {self.number % 10}"], "tags": [role], "timezone": "UTC"}
        run |= {"triggered_by": [{"scenario": self.name(parent), "key": key}]} if parent else {}
        if days_ago <= WITH_DEADLINES:
            run["schedule"] = f"{start.minute} {start.hour} * * *"
            deadline = [{"name": "Ready", "tasks": ["f"], "deadline": "+20m"}]
            run |= {"milestones": deadline} if parent == "model" else {}
        return validated(run)

    def runs_until(self, now, days):
        for days_ago in days:
            for role in FAMILY:
                settle(run := self.run(role, days_ago))
                if run["started_at"] <= now:
                    yield run if run["finished_at"] <= now else rewound(run, now)


def families_of(scenarios, running):
    """Each of the first `running` has one run that has begun, and will go on for some minutes."""
    now = timezone.now()
    return [
        Family(
            it, now - timedelta(minutes=1 + it % 5 + 16 * (it % 2) if it < running else 120 + it * 37 % 1200)
        )
        for it in range(scenarios // len(FAMILY))
    ]


def store_days(families, days):
    """`days` say how long ago, the earliest first."""
    for first in range(0, len(families), 50):
        store([run for it in families[first : first + 50] for run in it.runs_until(timezone.now(), days)])
