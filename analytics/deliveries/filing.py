"""Decides which expected run each run counts for. The order in which runs arrive makes no difference."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import F, Q

from analytics.deliveries.expecting import DAY, KEPT_WITHOUT_DEADLINES, NEVER, ExpectedRuns
from analytics.deliveries.successes import WHOLE_RUN
from analytics.deliveries.usual_tasks import is_small, lacks_usual_tasks, usual_size
from analytics.history.reference import usual_start
from analytics.models import CountedRun, Delivery, ExpectedRun, Note
from monitor.documents.schedules import EARLY, Schedule, is_early
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.documents.validation import YEARS
from monitor.models import Attempt, Run
from monitor.sources.traits import traits_of

SENT_LIVE = timedelta(hours=1)  # a run that is heard of later than this after its end is history


class Filing:
    def __init__(self, expected: ExpectedRuns) -> None:
        self.expected, self.terms = expected, expected.terms
        self.counted = CountedRun.objects.filter(scenario=self.terms.scenario)
        self.left: set[int] = set()  # expected runs that have lost a run

    def take(self, run: Run, afresh: bool = False) -> None:
        """A run stays where it is filed unless its own time changes, or it is to be filed `afresh`."""
        zone = ZoneInfo(run.timezone) if run.timezone else self.terms.zone
        counted = self.counted.filter(run_id=run.id).select_related("expected").first()
        if (at := _time_of(run, zone)) is None or not (counted or self._matters(run)):
            return
        if counted and _is_overwritten(counted, run):
            self.counted.filter(id=counted.id).update(run_id=None, going_until=None)
            counted = None
        counted = counted or CountedRun(scenario=self.terms.scenario, run_id=run.id)
        place = at, run.run_type or "", run.scheduled_for is not None
        moved = afresh or counted.pk is None or place != (counted.at, counted.run_type, counted.is_exact)
        counted.at, counted.run_type, counted.is_exact = place
        earlier = list(self.terms.runs_before(run.listed_at).defer("details"))
        did_serve = counted.is_small, counted.has_failed
        is_new = counted.pk is None
        _describe(counted, run, earlier, self.terms.now)
        if is_new and not counted.is_small and 2 * run.task_count <= usual_size(earlier):
            self._take_again_after_shrinking(earlier)
        if moved:
            schedule = self.terms.schedule_of(run)
            found = self._place(counted, schedule)
            if found is None and not counted.is_backfill:
                found = self._own_place(counted, run, earlier, zone)
            self._move(counted, found)
            if (
                found
                and found.is_scheduled
                and schedule
                and not counted.is_backfill
                and self._has_deadlines(run)
            ):
                self.expected.fill_history_around(found, schedule)
        elif did_serve != (counted.is_small, counted.has_failed):
            self._move(counted, counted.expected)
        else:
            counted.save()
            self._outdate(counted.expected_id)

    def forget(self, run_id: int, pruned: bool) -> None:
        """A pruned run still counts, and leaves its notes to its deliveries. A removed one does neither."""
        notes = Note.objects.filter(run_id=run_id)
        if counted := self.counted.filter(run_id=run_id).select_related("expected").first():
            if pruned:
                its = Delivery.objects.filter(expected__runs=counted)
                Note.objects.bulk_create(
                    Note(delivery=it, at=note.at, who=note.who, text=note.text)
                    for it in its
                    for note in notes
                )
                its.filter(run_id=run_id).update(run_id=None)
                tracking = self.expected.tracking
                tracking.pruned_until = max(tracking.pruned_until or counted.at, counted.at)
                self.counted.filter(id=counted.id).update(run_id=None, going_until=None)
            else:
                self._move(counted, None)
                counted.delete()
        notes.delete()

    def review(self) -> None:
        """Runs that were filed before their own expected run was made."""
        while added := self.expected.added:
            self.expected.added = []
            first, last = min(it.planned_at for it in added), max(it.next_at or NEVER for it in added)
            strays = self.counted.filter(at__gte=first - DAY, at__lt=last).filter(
                Q(expected=None) | Q(expected__is_scheduled=True, expected__next_at__lte=F("at"))
            )
            for counted in strays.select_related("expected").order_by("at", "id"):
                self._refile(counted)

    def _take_again_after_shrinking(self, earlier: list[Run]) -> None:
        small = self.counted.filter(run_id__in=[it.id for it in earlier], is_small=True).values("run_id")
        for run in Run.objects.filter(id__in=small):
            self.take(run)

    def _matters(self, run: Run) -> bool:
        is_recent = run.listed_at > self.terms.now - KEPT_WITHOUT_DEADLINES or run == self.terms.latest
        return self._has_deadlines(run) or (is_recent and self.terms.timetable is not None)

    def _has_deadlines(self, run: Run) -> bool:
        own = (run.details or {}).get("milestones", ())
        return self.terms.has_deadlines or any("deadline" in it for it in own)

    def _place(self, counted: CountedRun, schedule: Schedule | None) -> ExpectedRun | None:
        expected, at = self.expected, counted.at
        if counted.is_backfill:
            if counted.is_exact and (
                found := expected.all.filter(planned_at=at).first() or expected.covering(at)
            ):
                return found
            if counted.is_exact or counted.date is None:
                return None
            near = expected.all.filter(planned_at__range=(at - 2 * DAY, at + 2 * DAY), date=counted.date)
            return near.order_by("planned_at").first()
        is_by_schedule = counted.is_exact or counted.run_type == "scheduled"
        if is_by_schedule and not self.terms.is_admins_schedule:
            return expected.at(at, schedule) if schedule or self.terms.timetable else None
        before: datetime | None
        if current := expected.covering(at):
            before, following = current.planned_at, current.next_at
        elif schedule:
            before, following = schedule.around(at)
        else:
            upcoming = expected.following(at)
            return upcoming if upcoming and upcoming.planned_at - at <= EARLY else None
        # After a failure, a run in the evening is a second try, and not early for tomorrow.
        others = self.counted.filter(expected=current, at__lt=at, is_small=False, has_failed=False).exclude(
            id=counted.id
        )
        served = current is not None and not is_by_schedule and others.exclude(run_type="backfill").exists()
        if following and is_early(at, before, following, served):
            if found := expected.scheduled.filter(planned_at=following).first():
                return found
            if schedule := schedule or self.terms.schedule:
                return expected.at(following, schedule) if schedule.has(following) else current
        found = current or (expected.at(before, schedule) if before else None)
        is_by_hand = counted.run_type == "triggered" or (
            found and not is_by_schedule and at - found.planned_at > EARLY
        )
        if found and not found.is_due and is_by_hand:  # a day off has no scheduled time
            return (
                expected.scheduled.filter(is_due=True, planned_at__lte=at).order_by("-planned_at").first()
                or found
            )
        return found

    def _own_place(self, counted: CountedRun, run: Run, earlier: list[Run], zone: ZoneInfo) -> ExpectedRun:
        """With no schedule, its scenario's usual starting time tells whether it is late for its day."""
        follows_a_failure = bool(earlier) and earlier[0].state in ("error", "cancelled")
        if run.run_type == "scheduled" or (run.planned_at and not (run.run_type or follows_a_failure)):
            return self.expected.of_its_own(counted.at, None, zone)
        starts = [at for it in earlier if (at := it.planned_at or it.started_at)]
        usual = usual_start(starts, counted.at, zone)
        if usual and usual - counted.at > (EARLY if follows_a_failure else DAY / 4):
            usual -= DAY
        is_another = usual is None or any(usual - EARLY <= it for it in starts)
        return self.expected.of_its_own(
            counted.at if is_another or run.planned_at or not usual else usual, usual, zone
        )

    def _refile(self, counted: CountedRun) -> None:
        if (found := self._place(counted, None)) and found != counted.expected:
            self._move(counted, found)

    def _move(self, counted: CountedRun, place: ExpectedRun | None) -> None:
        before, counted.expected = counted.expected, place
        counted.save()
        if before and before != place:
            self.left.add(before.id)
        for it in {before, place} if before != place else {place}:
            self._outdate(it.id if it else None)
            if it and it.is_scheduled and it.next_at and not counted.is_backfill:
                # Whether a later run is early for the next time depends on whether this one has been served.
                quarter = (it.next_at - it.planned_at) / 4
                later = self.counted.filter(at__gt=counted.at, at__range=(it.next_at - quarter, it.next_at))
                for other in (
                    later.filter(expected__is_scheduled=True).select_related("expected").order_by("at")
                ):
                    self._refile(other)

    def _outdate(self, expected_id: int | None) -> None:
        if expected_id:
            self.expected.all.filter(id=expected_id, is_outdated=False).update(is_outdated=True)


def _is_overwritten(counted: CountedRun, run: Run) -> bool:
    """Its source has put a rerun in its place, which undoes nothing that it had delivered."""
    delivered = [datetime.fromisoformat(it) for it in counted.successes.values() if it]
    return (
        bool(delivered)
        and (run.started_at or NEVER) > max(counted.heard_at, *delivered)
        and run.heard_at > counted.heard_at
    )


def _time_of(run: Run, zone: ZoneInfo) -> datetime | None:
    if run.run_type == "backfill" and not run.scheduled_for:
        return datetime.combine(run.date, time(12), zone) if run.date and run.date.year in YEARS else None
    has_ended = run.state not in ACTIVE_RUN_STATES
    return run.scheduled_for or run.planned_at or run.started_at or (run.listed_at if has_ended else None)


def _describe(counted: CountedRun, run: Run, earlier: list[Run], now: datetime) -> None:
    lists_all = run.dispatched or traits_of(run).maps_tasks
    counted.is_small = not lists_all and is_small(run, earlier)
    counted.date, counted.ended_at, counted.heard_at = run.date, run.finished_at, run.heard_at
    counted.has_failed = run.state in ("error", "cancelled")
    counted.note = (run.details or {}).get("note", "")
    if counted.completed_at and not _has_only_run_again(run, counted.completed_at):
        counted.completed_at = None
    counted.successes = {WHOLE_RUN: counted.completed_at.isoformat()} if counted.completed_at else {}
    counted.going_until = None
    if run.state in ACTIVE_RUN_STATES:
        counted.going_until, counted.is_small = run.stale_at or NEVER, False
    elif now < run.heard_at + settings.TASKER_STALE_AFTER and _only_looks_finished(run, counted.is_small):
        counted.going_until = run.heard_at + settings.TASKER_STALE_AFTER
        counted.is_small &= run.revision == 1 and not run.planned_at  # it may yet be a run of chosen tasks


def _has_only_run_again(run: Run, completed_at: datetime) -> bool:
    """It still has the attempt that completed it, so what has changed is later work and no correction."""
    attempts = Attempt.objects.filter(task__run=run)
    is_rerun = run.state in ACTIVE_RUN_STATES or attempts.filter(started_at__gte=completed_at).exists()
    return is_rerun and attempts.filter(finished_at=completed_at).exists()


def _only_looks_finished(run: Run, is_a_fragment: bool) -> bool:
    """It is being sent task by task, and the rest has yet to come."""
    is_live = run.heard_at - (run.finished_at or run.heard_at) < SENT_LIVE
    if not (run.end_inferred and run.state == "finished" and is_live):
        return False
    return is_a_fragment or (run.revision > 1 and lacks_usual_tasks(run))
