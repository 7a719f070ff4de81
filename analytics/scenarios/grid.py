"""A scenario's runs against its tasks, and which task made which run late."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Min
from django.utils import timezone

from analytics.deliveries.judging import status_of
from analytics.models import Delivery
from analytics.scenarios.columns import LATE_START, Cell, Column, column_of
from analytics.scenarios.culprits import Blame, blame_for, known_blame
from analytics.scenarios.digests import basis_of
from monitor.filters import words_in
from monitor.lib.wording import count, listing, plain
from monitor.models import Run, Scenario

BLAMING_SECONDS, QUICK_TASKS = 0.3, 500
MOST_NAMED = 2
STILL_RECORDING = "Its runs are still being checked against their schedule and deadlines."
HOURLY = 3  # runs a day
MISSED = "late", "missed", "excused"


@dataclass(slots=True)
class GridRun:
    run: Run
    column: Column
    deliveries: list[Delivery] = field(default_factory=list)
    blame: Blame | None = None  # of one that ended late, once it has been worked out

    @property
    def state(self) -> str:
        return "stale" if self.run.stale else self.run.state

    @property
    def missed(self) -> Delivery | None:
        return next((it for it in self.deliveries if it.status in MISSED), None)

    @property
    def delivery(self) -> Delivery | None:
        """The one that stands for all of them."""
        unmet = (it for it in self.deliveries if it.status != "met")
        return self.missed or next(unmet, None) or next(iter(self.deliveries), None)

    @property
    def errors(self) -> dict[int, Cell]:
        cells = self.column.cells if "error" in self.run.task_states else {}
        return {named_id: it for named_id, it in cells.items() if it.state == "error"}

    @property
    def failed(self) -> dict[int, Cell]:
        return self.errors if self.run.state == "error" else {}

    @property
    def is_slow(self) -> bool:
        return self.column.is_slow and self.state in ("finished", "running")

    @property
    def troubles(self) -> dict[str, bool]:
        return {
            "failed": self.run.state == "error",
            "got cancelled": self.run.state == "cancelled",
            "went silent": self.run.stale,
            "missed a deadline": bool(self.missed),
            "started late": bool(self.column.late_start),
            "took longer than usual": self.is_slow,
        }

    @property
    def culprits(self) -> list[int]:
        """Named tasks."""
        return list(self.failed) or ([self.blame.named_id] if self.blame and self.blame.named_id else [])


class Grid:
    def __init__(
        self, scenario: Scenario, runs: list[Run], may_wait: bool = True, is_recorded: bool = True
    ) -> None:
        """The runs come the newest first. Unless it `may_wait`, it compares no large run."""
        self.scenario, self._history = scenario, basis_of(scenario)
        self.runs = [GridRun(it, column_of(it, self._history)) for it in reversed(runs)]
        self._add_deliveries()
        self.absences = self._absences()
        self._is_recorded = is_recorded  # or some of its deliveries may be lacking
        self.is_complete = self._add_blames(may_wait) and is_recorded

    @property
    def troubled(self) -> list[GridRun]:
        return [it for it in reversed(self.runs) if any(it.troubles.values())]

    @property
    def has_deliveries(self) -> bool:
        return any(it.deliveries for it in self.runs)

    @property
    def labels(self) -> list[tuple[str, str]]:
        """Under each run, its month and day where they change. With many runs a day, its day and hour."""
        moments = [timezone.localtime(it.run.listed_at) for it in self.runs]
        days = [run.run.date or it.date() for run, it in zip(self.runs, moments, strict=True)]
        if HOURLY * len(set(days)) < len(days):
            pairs = [(f"{it.day} {it:%b}", f"{it:%H}") for it in moments]
        else:
            pairs = [(f"{it:%b}", str(it.day)) for it in days]
        return [
            ("" if it[0] == before[0] else it[0], "" if it == before else it[1])
            for before, it in pairwise([("", ""), *pairs])
        ]

    @property
    def culprits(self) -> Counter[int]:
        return Counter(named_id for it in self.troubled for named_id in it.culprits)

    @property
    def in_error(self) -> list[int]:
        """Named tasks of the runs that are running."""
        return list({key: None for it in self.runs if it.state == "running" for key in it.errors})

    @property
    def headline(self) -> str:
        # Only a deadline makes the record keep every scheduled time.
        missed = sum(bool(delivery) for _, delivery in self.absences)
        absent = f"{count(missed, 'scheduled run')} did not start. " if missed else ""
        absent = absent or "A scheduled run has not started. " * bool(self.absences)
        return absent + self._at_present() + (self._of_its_runs() if self._is_recorded else STILL_RECORDING)

    def _at_present(self) -> str:
        if not (ids := self.in_error):
            return ""
        names = [str(it) for it in self.scenario.named_tasks.filter(id__in=ids[:MOST_NAMED]).order_by("name")]
        which = f"{plain(listing(names, MOST_NAMED, len(ids)))} {'is' if len(ids) == 1 else 'are'}"
        runs = sum(it.state == "running" and bool(it.errors) for it in self.runs)
        return f"{which} in error in {count(runs, 'running run')}. "

    def _of_its_runs(self) -> str:
        kinds = {words: sum(it.troubles[words] for it in self.runs) for words in self.runs[0].troubles}
        parts, these = [f"{number:,} {words}" for words, number in kinds.items() if number], len(self.runs)
        if parts:
            return f"Of {'these ' * (these > 1)}{count(these, 'run')}, {plain(listing(parts, len(parts)))}."
        judged = [it for it in self.runs if it.run.state == "finished" and it.column.usual is not None]
        if not judged:
            if all(it.run.run_type == "backfill" for it in self.runs):
                return f"None of these {count(these, 'backfill run')} has failed."
            return "There are too few finished runs yet to tell what is usual."
        if len(judged) == these:
            return f"None of these {count(these, 'run')} failed or was late."
        return f"No run here failed, and none of the {len(judged):,} that can be compared was late."

    def task_ids(self, words: str, by_delay: bool) -> list[int]:
        """The named tasks of all its runs."""
        levels, delays = dict[int, int](), defaultdict[int, float](float)
        for it in reversed(self.runs):
            for named_id, cell in it.column.cells.items():
                levels.setdefault(named_id, cell.level)
                delays[named_id] += max(cell.more, 0)
        found = sorted(levels, key=levels.__getitem__)
        if words.strip():
            named = self.scenario.named_tasks.filter(words_in(words, "name", "label"))
            matching = set(named.values_list("id", flat=True))
            found = [it for it in found if it in matching]
        culprits, in_error = self.culprits, set(self.in_error)
        if by_delay:
            found.sort(key=lambda it: (it not in in_error, -culprits[it], -delays[it]))
        return found

    def _absences(self) -> list[tuple[datetime, Delivery | None]]:
        """The scheduled times that had no run, up to the next page. Each with a deadline that it missed."""
        first, last = self.runs[0].run, self.runs[-1].run
        if last.run_type == "backfill":
            return []
        later = self.scenario.runs.exclude(run_type="backfill").filter(listed_at__gt=last.listed_at)
        span = first.listed_at, later.aggregate(at=Min("listed_at"))["at"] or timezone.now()
        overdue = self.scenario.expected_runs.filter(planned_at__range=span, is_absent=True, is_due=True)
        found: dict[datetime, Delivery | None] = dict.fromkeys(
            overdue.filter(planned_at__lt=timezone.now() - timedelta(seconds=LATE_START)).values_list(
                "planned_at", flat=True
            )
        )
        unserved = self.scenario.deliveries.filter(
            planned_at__range=span, deadline__gte=span[0], has_run=False, run_id=None
        )
        found |= {it.planned_at: it for it in unserved.filter(deadline__lt=timezone.now()).defer("card")}
        owed = [(at, it) for at, it in found.items() if not (it and it.excused_by)]
        return sorted(owed, key=lambda it: it[0], reverse=True)

    def _add_deliveries(self) -> None:
        by_id, now = {it.run.id: it for it in self.runs}, timezone.now()
        for delivery in Delivery.objects.filter(run_id__in=by_id).order_by("deadline"):
            delivery.status = status_of(delivery, now)
            by_id[delivery.run_id or 0].deliveries.append(delivery)

    def _add_blames(self, may_wait: bool) -> bool:
        """Each takes a comparison, so a page that lacks some comes at once and asks again."""
        until, is_complete = time.monotonic() + BLAMING_SECONDS, True
        for it in (it for it in self.troubled if it.run.state == "finished" and (it.missed or it.is_slow)):
            about = it.run, it.missed.milestone if it.missed else None, self._history
            has_time = time.monotonic() < until and (may_wait or it.run.task_count <= QUICK_TASKS)
            it.blame = blame_for(*about) if has_time else known_blame(*about)
            is_complete &= it.blame is not None
        return is_complete
