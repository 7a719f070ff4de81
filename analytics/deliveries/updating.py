"""One step of one scenario's record: its settings, then its runs, then its deliveries."""

from datetime import datetime, timedelta
from hashlib import blake2b

from django.db.models import Min, Q, QuerySet

from analytics.deliveries.expecting import HAS_A_RUN, ExpectedRuns
from analytics.deliveries.filing import Filing
from analytics.deliveries.judging import Judge, serves
from analytics.deliveries.owing import Owing
from analytics.deliveries.terms import Terms
from analytics.models import Alert, CountedRun, ExpectedRun, Tracking
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.postgres import fetch
from monitor.lib.topics import Topic, publish
from monitor.models import PendingChange, Run

AT_ONCE = 100  # runs, and expected runs, in one transaction
SOURCE_ASKED_AGAIN = timedelta(minutes=1)
UNFILED = """
INSERT INTO monitor_pendingchange (scenario_id, run_id)
SELECT scenario_id, id FROM monitor_run r WHERE scenario_id = %s
    AND NOT EXISTS (SELECT FROM analytics_countedrun WHERE run_id = r.id)
    AND NOT EXISTS (SELECT FROM monitor_pendingchange WHERE (scenario_id, run_id) = (r.scenario_id, r.id))
    AND state NOT IN ('waiting', 'running')
ORDER BY listed_at, id ON CONFLICT DO NOTHING RETURNING 1
"""


class Update:
    def __init__(self, terms: Terms, tracking: Tracking) -> None:
        self.terms, self.tracking, self.now = terms, tracking, terms.now
        self.expected = ExpectedRuns(terms, tracking)
        self.filing, self.judge = Filing(self.expected), Judge(tracking, terms.now)
        self.owing = Owing(terms, self.judge)
        self.deliveries = self.owing.deliveries
        self.still_open = self.deliveries.filter(ended_at=None)
        self._active: set[int] = set()
        self._has_queued = False

    def run(self, changes: list[PendingChange], first: int) -> bool:
        """Tells whether expected runs are left to review."""
        terms, tracking = self.terms, self.tracking
        self._file(changes)
        for delivery in self.deliveries.filter(expected__in=self.filing.left).distinct():
            self.judge.judge(delivery, lost_a_run=True)
        is_left = self._has_queued or self._review(first)  # or their days would look absent
        for delivery in self.deliveries.filter(id__in=self.expected.released):  # unless a run has claimed it
            self.judge.judge(delivery)
        for delivery in self.still_open.filter(judge_at__lte=self.now):
            self.judge.judge(delivery)
        has_changed = (
            self._mark_current() | self._mark_absent() | self.judge.has_changed | self.owing.has_changed
        )
        if not terms.has_deadlines:
            self.expected.forget_old_ones()
        tracking.latest_run_id = terms.latest.id if terms.latest else None
        tracking.lacks_a_zone = terms.lacks_a_zone
        tracking.wake_at = self.now if is_left else self._next_change()
        if has_changed:
            tracking.changed_at = self.now
            publish(Topic.DELIVERIES)
        return is_left

    def _file(self, changes: list[PendingChange]) -> None:
        expected, filing = self.expected, self.filing
        self._follow_settings()
        was_scheduled, is_new = self.tracking.is_scheduled, expected.follow_timetable()
        for change in changes:
            if change.gone:
                filing.forget(change.run_id, pruned=change.gone == "pruned")
        # An open delivery of a run that brought its own moves to the schedule that has now been set.
        loose = CountedRun.objects.filter(
            expected__is_scheduled=False, expected__deliveries__in=self.still_open
        )
        loose = loose.exclude(expected__deliveries__ended_at__isnull=False)
        afresh = set(loose.values_list("run_id", flat=True)) if is_new and not was_scheduled else set()
        written = {it.run_id for it in changes if not it.gone} | afresh | self._active
        # A source keeps its runs alive without writing them.
        silent = filing.counted.filter(going_until__lte=self.now, expected__deliveries__in=self.still_open)
        written.update(silent.values_list("run_id", flat=True))
        if is_new and self.terms.latest:
            written.add(self.terms.latest.id)
        runs = list(Run.objects.filter(id__in=list(filter(None, written))).order_by("listed_at", "id"))
        for run in runs:
            filing.take(run, afresh=run.id in afresh)
        if is_removal := any(it.gone == "removed" for it in changes):
            expected.trim_history()
        since = self.tracking.watched_since
        if (
            (is_new and not was_scheduled)
            or is_removal
            or (since and any(it.listed_at < since for it in runs))
        ):
            expected.bridge_history()
        filing.review()
        if filing.left:
            unpromised = Q(is_scheduled=False) | Q(is_promised=False, planned_at__gt=since or self.now)
            expected.drop(list(expected.all.filter(unpromised, ~HAS_A_RUN, id__in=filing.left)))

    def _follow_settings(self) -> None:
        terms, tracking = self.terms, self.tracking
        declared = [sorted(it.items()) for it in terms.declared_at(self.now)]
        given = terms.admins, terms.calendar, terms.zone, terms.deadlines, declared
        settings = blake2b(
            f"{terms.expectation and terms.expectation.timezone} {given}".encode(), digest_size=8
        ).hexdigest()
        if settings == tracking.settings:
            return
        self._follow_renames()
        affected = self.expected.all
        if set(terms.deadlines) - set(tracking.deadlines):
            if not self.deliveries.exists() and tracking.watched_since:
                tracking.watched_since = self.now  # what we saw before was not kept
            self._has_queued = bool(fetch(int, UNFILED, terms.scenario.id))
            # Their writers may hold their places in the queue, so these are filed at once.
            self._active = set(
                terms.scenario.runs.filter(state__in=ACTIVE_RUN_STATES).values_list("id", flat=True)
            )
        else:
            affected = affected.filter(
                Q(planned_at__gt=self.now - timedelta(days=1)) | Q(id__in=self._with_open())
            )
        affected.update(is_outdated=True)
        tracking.settings, tracking.deadlines = settings, terms.deadlines

    def _follow_renames(self) -> None:
        """The record, and the alerts that have been raised, go on under the new name."""
        names, expectation = self.tracking.deadlines, self.terms.expectation
        for version in expectation.earlier_milestones if expectation else ():
            for old, new in version.get("renamed", {}).items():
                if (
                    old in names
                    and old not in self.terms.deadlines
                    and not self.deliveries.filter(milestone=new).exists()
                ):
                    self.deliveries.filter(milestone=old).update(milestone=new, card=None)
                    names[names.index(old)] = new
                    raised = Alert.objects.filter(
                        subject=self.terms.scenario.full_name, kind__startswith="milestone"
                    )
                    for alert in raised.filter(key__endswith=f" {old}"):
                        if (rest := alert.key.removesuffix(old)).split()[-1].isdecimal():
                            raised.filter(id=alert.id).update(key=rest + new)

    def _with_open(self) -> list[int]:
        return list(ExpectedRun.objects.filter(deliveries__in=self.still_open).values_list("id", flat=True))

    def _review(self, first: int) -> bool:
        outdated = self.expected.all.filter(is_outdated=True)
        batch = list(outdated.order_by("-planned_at")[: AT_ONCE + 1])
        unjudged = set[int]()

        wanted = outdated.filter(runs__run_id=first) if first else ()
        for expected in sorted({*batch[:AT_ONCE], *wanted}, key=lambda it: it.planned_at):
            unjudged |= self.owing.review(expected)
        for delivery in self.deliveries.filter(id__in=unjudged).order_by("planned_at"):
            self.judge.judge(delivery)
        return len(batch) > AT_ONCE

    def _mark_current(self) -> bool:
        """Those that are open and have begun or been warned of, and those of the latest run that was due."""
        now, due = self.now, self.expected.all.filter(is_due=True)
        early = due.filter(planned_at__gt=now, runs__at__lte=now).order_by("-planned_at").first()
        latest = early or due.filter(planned_at__lte=now).order_by("-planned_at").first()
        has_begun = Q(planned_at__lte=now) | Q(has_run=True) | Q(card__isnull=False, has_run=False)
        current = set(self.still_open.filter(has_begun).values_list("id", flat=True))
        if latest and (self.terms.latest or self.tracking.is_scheduled):  # or it is only history
            current.update(latest.deliveries.values_list("id", flat=True))
        before = set(self.deliveries.filter(is_current=True).values_list("id", flat=True))
        if before - current:
            self.deliveries.filter(id__in=before - current).update(is_current=False, card=None)
        if current - before:
            self.deliveries.filter(id__in=current - before).update(is_current=True)
        return before != current

    def _mark_absent(self) -> bool:
        """The first and the latest of the scheduled times since the last run."""
        absent, past = set[int](), self.expected.scheduled.filter(is_due=True, planned_at__lte=self.now)
        if self.tracking.is_scheduled:
            waiting = past.filter(planned_at__gt=served) if (served := self._last_served()) else past
            ids = waiting.values_list("id", flat=True)
            absent = {*ids.order_by("planned_at")[:1], *ids.order_by("-planned_at")[:1]}
        marked: QuerySet[ExpectedRun] = self.expected.all.filter(is_absent=True)
        if set(marked.values_list("id", flat=True)) == absent:
            return False
        marked.update(is_absent=False)
        self.expected.all.filter(id__in=absent).update(is_absent=True)
        return True

    def _last_served(self) -> datetime | None:
        runs = self.filing.counted.filter(at__lte=self.now + timedelta(days=1)).exclude(expected=None)
        for run in runs.select_related("expected").order_by("-at")[:AT_ONCE]:
            assert run.expected
            has_begun = serves(run, run.expected) or run.is_going(self.now)
            if has_begun and (run.expected.planned_at <= self.now or run.at <= self.now):
                return run.expected.planned_at
        return None

    def _next_change(self) -> datetime | None:
        tracking, now = self.tracking, self.now
        upcoming = self.expected.all.filter(planned_at__gt=now).aggregate(at=Min("planned_at"))["at"]
        moments = [upcoming, self.still_open.aggregate(at=Min("judge_at"))["at"]]
        if tracking.cron and tracking.made_until:
            moments.append(tracking.made_until if tracking.made_until > now else now + SOURCE_ASKED_AGAIN)
        return min(filter(None, moments), default=None)
