"""The rules of deliveries and their alerts, worked out from all runs at each look."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from monitor.documents.schedules import deadline_after


@dataclass(frozen=True)
class Happening:
    key: str
    run_type: str
    planned_at: datetime  # for a backfill, the scheduled time that it is for
    started_at: datetime
    finished_at: datetime
    succeeds: bool


class PlainModel:
    def __init__(self, ticks, deadline, zone):
        self.ticks, self.next, self.deadline, self.zone = ticks, dict(pairwise(ticks)), deadline, zone
        self.runs = {}  # whether each is known to have ended
        self.due, self.outcomes, self.alerts = {}, {}, set()

    def edit(self, deadline, now):
        self._judge(now)
        self.deadline = deadline
        self.due = {
            tick: due
            if self.outcomes[due][0] in ("met", "missed")
            else deadline_after(tick, deadline, self.zone)
            for tick, due in self.due.items()
        }

    def look(self, now):
        self._judge(now)
        for due, (status, _) in self.outcomes.items():
            raised = {kind for kind, of in self.alerts if of == due}
            if status == "met" and raised:
                self.alerts.add(("recovered", due))
            elif status != "met" and now > due:
                self.alerts.add(("missed", due))
            elif status == "blocked" and any(it.run_type != "backfill" for it in self._runs_for(due)):
                self.alerts.add(("blocked", due))

    def _judge(self, now):
        for tick in self.ticks[: 1 + sum(it <= now for it in self.ticks)]:
            self.due.setdefault(tick, deadline_after(tick, self.deadline, self.zone))
        self.outcomes = {due: self._outcome(due, now) for due in self.due.values()}

    def _outcome(self, due, now):
        runs, filed = self._runs_for(due), set(self._filed().values())
        if reached := min((it.finished_at for it in runs if it.succeeds and self.runs[it]), default=None):
            return "met" if reached <= due else "missed", reached
        is_going = not all(self.runs[it] for it in runs)
        awaited = [
            tick for tick, it in self.due.items() if it == due and tick not in filed and now < self.next[tick]
        ]
        if now > due:
            was_missed = self.outcomes.get(due, [""])[0] == "missed"
            return "late" if (is_going or awaited) and not was_missed else "missed", None
        return "blocked" if runs and not is_going and not any(
            it <= now for it in awaited
        ) else "waiting", None

    def _runs_for(self, due):
        return [run for run, tick in self._filed().items() if self.due.get(tick) == due]

    def _filed(self):
        filed = {}
        for run in sorted(self.runs, key=lambda it: it.planned_at):
            last = max(it for it in self.ticks if it <= run.planned_at)
            earlier = [it for it, tick in filed.items() if tick == last and it.planned_at < run.planned_at]
            allowance = (self.next[last] - last) / 4
            if all(it.run_type == "backfill" or (self.runs[it] and not it.succeeds) for it in earlier):
                allowance = min(allowance, timedelta(minutes=30))
            is_early = run.run_type == "triggered" and self.next[last] - run.planned_at <= allowance
            filed[run] = self.next[last] if is_early else last
        return filed
