"""Makes a scenario's expected runs: ahead of time by its timetable, and for the gaps in its history."""

from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from django.db.models import Exists, OuterRef, Q

from analytics.deliveries.terms import Terms, Timetable
from analytics.models import CountedRun, Delivery, ExpectedRun, Tracking
from monitor.documents.schedules import SECOND, Schedule

MOST_ABSENT = 10_000  # in a row. A longer gap is taken for data that we lack
SILENT_AFTER = timedelta(minutes=2)
DAY, NEVER = timedelta(days=1), datetime(9000, 1, 1, tzinfo=UTC)
KEPT_WITHOUT_DEADLINES = 2 * DAY
HAS_A_RUN = Exists(CountedRun.objects.filter(expected=OuterRef("pk")))


class ExpectedRuns:
    def __init__(self, terms: Terms, tracking: Tracking) -> None:
        self.terms, self.tracking, self.now = terms, tracking, terms.now
        self.all = ExpectedRun.objects.filter(scenario=terms.scenario)
        self.scheduled = self.all.filter(is_scheduled=True)
        self.added: list[ExpectedRun] = []  # runs that were filed before may belong to these
        self.released: set[int] = set()  # deliveries that have lost an expected run

    def follow_timetable(self) -> bool:
        """Up to the next scheduled time. Tells whether the schedule has changed."""
        tracking, timetable = self.tracking, self.terms.timetable
        schedule, stated_at = (timetable.schedule, timetable.stated_at) if timetable else (None, None)
        line = (schedule.cron, schedule.zone.key) if schedule else ("", "")
        is_new = (bool(timetable), *line) != (tracking.is_scheduled, tracking.cron, tracking.timezone)
        if is_new and tracking.cron and (edit := self.terms.expectation) and self.terms.is_admins_schedule:
            self._advance(
                Schedule(tracking.cron, ZoneInfo(tracking.timezone)), min(edit.changed_at, self.now)
            )
        is_restated = is_new or stated_at != tracking.stated_at
        if is_restated:
            self._restate(timetable, is_new)
            tracking.is_scheduled, (tracking.cron, tracking.timezone) = bool(timetable), line
            tracking.stated_at = stated_at
        if schedule:
            self._advance(schedule, self._known_until())
        if is_restated:
            self._join_past_to_future()
        return is_new

    def covering(self, moment: datetime) -> ExpectedRun | None:
        """That of the latest scheduled time at or before it, if the schedule was still in force."""
        last = self.scheduled.filter(planned_at__lte=moment).order_by("-planned_at").first()
        return last if last and (last.next_at is None or moment < last.next_at) else None

    def following(self, moment: datetime) -> ExpectedRun | None:
        return self.scheduled.filter(planned_at__gt=moment).order_by("planned_at").first()

    def of_its_own(self, planned_at: datetime, usual_start: datetime | None, zone: ZoneInfo) -> ExpectedRun:
        date = (usual_start or planned_at).astimezone(zone).date()
        own = {"usual_start": usual_start, "date": date, "is_due": self.terms.calendar.has(date)}
        return self.all.get_or_create(
            scenario=self.terms.scenario, planned_at=planned_at, defaults=own | {"is_scheduled": False}
        )[0]

    def at(self, tick: datetime, schedule: Schedule | None, promised: bool = False) -> ExpectedRun:
        found = self.all.filter(planned_at=tick).first()
        if found and found.is_scheduled:
            return found
        ends = [later.planned_at] if (later := self.following(tick)) else []
        ends += islice(schedule.ticks(tick), 1) if schedule else ()
        new = self._new(tick, schedule, min(ends, default=None))
        new.pk, new.is_promised = found.pk if found else None, promised
        if (earlier := self.covering(tick)) is not None:
            self.all.filter(id=earlier.id).update(next_at=tick, is_outdated=True)
        new.save()
        self.added.append(new)
        return new

    def fill_history_around(self, expected: ExpectedRun, schedule: Schedule) -> None:
        """A day is absent only between two runs that both kept to the schedule."""
        start, since = expected.planned_at, self.tracking.watched_since or self.now
        if start > since or not schedule.has(start):
            return
        for other in (
            self.scheduled.filter(planned_at__lt=start).order_by("-planned_at").first(),
            self.following(start),
        ):
            if other and other.planned_at <= since and _was_made_by(schedule, other):
                self._fill(schedule, min(start, other.planned_at), max(start, other.planned_at))

    def bridge_history(self) -> None:
        """A history that reaches up to the day when we began to watch goes on from there."""
        timetable, since = self.terms.timetable, self.tracking.watched_since
        if not (timetable and timetable.schedule and since) or timetable.stated_at or self.terms.applied:
            return
        runs = CountedRun.objects.filter(scenario=self.terms.scenario, at__lt=since).exclude(
            run_type="backfill"
        )
        if CountedRun.objects.filter(expected__in=self.all.filter(is_promised=True)).exists():
            return  # it has gone on since, perhaps by another schedule
        if last := runs.filter(is_small=False).select_related("expected").order_by("-at").first():
            is_filed = last.expected and last.expected.is_scheduled
            served = (
                last.expected.planned_at
                if last.expected and is_filed
                else timetable.schedule.tick_of(last.at)
            )
            ticks = takewhile(lambda it: it <= since, timetable.schedule.ticks(served or last.at))
            if len(list(islice(ticks, 2))) < 2 or since - last.at <= DAY:
                self._fill(timetable.schedule, served or last.at, since + SECOND / 1000)

    def trim_history(self) -> None:
        """After runs were removed, their days are no longer history that we have."""
        history = self.all.filter(is_promised=False, planned_at__lte=self.tracking.watched_since or self.now)
        with_runs = self.all.filter(HAS_A_RUN).values_list("planned_at", flat=True)
        first = with_runs.order_by("planned_at").first()
        last = with_runs.filter(id__in=history).order_by("-planned_at").first()
        outside = Q(planned_at__lt=first) | Q(planned_at__gt=last) if first and last else Q()
        self.drop(list(history.filter(outside, ~HAS_A_RUN)))

    def forget_old_ones(self) -> None:
        """Without a deadline, they serve only to tell that a run is absent."""
        old = self.all.filter(planned_at__lt=self.now - KEPT_WITHOUT_DEADLINES, deliveries=None)
        if ids := list(old.order_by("-planned_at").values_list("id", flat=True)[2:]):
            CountedRun.objects.filter(expected_id__in=ids).delete()
            self.all.filter(id__in=ids).delete()

    def drop(self, gone: list[ExpectedRun]) -> None:
        if gone:
            self.released.update(Delivery.objects.filter(expected__in=gone).values_list("id", flat=True))
            self.all.filter(id__in=[it.id for it in gone]).delete()

    def _restate(self, timetable: Timetable | None, is_new: bool) -> None:
        tracking, now = self.tracking, self.now
        was_awaited = self._withdraw(timetable)
        if timetable is None:
            tracking.made_until = None
            return
        schedule, stated_at = timetable.schedule, timetable.stated_at
        is_resumed = tracking.watched_since is not None and not tracking.is_scheduled
        if (
            is_resumed
            and stated_at
            and stated_at < ((schedule.around(now)[0] if schedule else None) or now - DAY)
        ):
            stated_at = None  # its source has yet to move on from where it was paused
        if tracking.watched_since is None:
            tracking.watched_since = tracking.made_until = self.terms.learnt_at
        else:
            tracking.made_until = now if is_new else min(tracking.made_until or now, now)
        if stated_at:
            if schedule and not is_new:
                self._fill(schedule, tracking.made_until, min(stated_at, now), promised=True)
            self.at(stated_at, schedule, promised=True)
            tracking.made_until = stated_at if is_new else max(stated_at, tracking.made_until)
        elif schedule and was_awaited and (tick := schedule.around(now)[0]):
            has_had_its_run = self.all.filter(planned_at__range=(tick, now)).exists()
            if not has_had_its_run:  # the run that was absent has moved with the schedule
                self.at(tick, schedule, promised=True)

    def _withdraw(self, timetable: Timetable | None) -> bool:
        """Those with no run and no outcome that are no longer scheduled. Tells if one was due already."""
        settled = Delivery.objects.filter(
            Q(deadline__lte=self.now) | Q(ended_at__isnull=False), expected=OuterRef("pk")
        )
        ahead = Q(planned_at__gt=self.now)
        awaited = Q(is_absent=True) | Q(id__in=self._of_open_deliveries()) | Q(planned_at__gt=self.now - DAY)
        schedule, stated_at = (timetable.schedule, timetable.stated_at) if timetable else (None, None)

        def stays(it: ExpectedRun) -> bool:
            if it.planned_at > self.now:
                return it.planned_at == (stated_at or (schedule and next(schedule.ticks(self.now), None)))
            if schedule:
                return it.planned_at == stated_at or schedule.has(it.planned_at)
            return bool(timetable)

        candidates = self.scheduled.filter(~HAS_A_RUN, ahead | (awaited & ~Exists(settled)))
        self.drop(gone := [it for it in candidates if not stays(it)])
        return any(it.planned_at <= self.now for it in gone)

    def _of_open_deliveries(self) -> list[int]:
        still_open = Delivery.objects.filter(scenario=self.terms.scenario, ended_at=None)
        return list(self.all.filter(deliveries__in=still_open).values_list("id", flat=True))

    def _join_past_to_future(self) -> None:
        """The latest one lasts until the next scheduled time, as that now is."""
        last = self.scheduled.filter(planned_at__lte=self.now).order_by("-planned_at").first()
        if last and (last.next_at is None or last.next_at > self.now):
            upcoming = self.following(self.now)
            last.next_at = (
                self.now if not self.tracking.is_scheduled else upcoming.planned_at if upcoming else None
            )
            self.all.filter(id=last.id).update(next_at=last.next_at, is_outdated=True)

    def _known_until(self) -> datetime:
        """While a source is silent we cannot know what it scheduled, so only its next run is expected."""
        stated = None if self.terms.is_admins_schedule else self.terms.stated
        heard_at = stated and stated.source.current_as_of
        return heard_at if heard_at and self.now - heard_at > SILENT_AFTER else self.now

    def _advance(self, schedule: Schedule, until: datetime) -> None:
        made_until = self.tracking.made_until or self.now
        if made_until <= until:
            last, following = schedule.around(until)
            if not self.terms.has_deadlines:
                made_until = max(made_until, until - DAY)
            self._fill(schedule, made_until, last or until, promised=True)
            for tick in last, following:
                if tick and tick > (self.tracking.made_until or self.now):
                    self.at(tick, schedule, promised=True)
            self.tracking.made_until = following or NEVER

    def _fill(self, schedule: Schedule, after: datetime, before: datetime, promised: bool = False) -> None:
        ticks = list(islice(takewhile(lambda it: it < before, schedule.ticks(after)), MOST_ABSENT + 1))
        if not 0 < len(ticks) <= MOST_ABSENT:
            return
        between = self.all.filter(planned_at__gt=after, planned_at__lt=before)
        taken = set(between.values_list("planned_at", flat=True))
        ends = [*ticks[1:], next(schedule.ticks(ticks[-1]), None)]
        new = [self._new(it, schedule, end) for it, end in zip(ticks, ends, strict=True) if it not in taken]
        for it in new:
            it.is_promised = promised
        self.added += ExpectedRun.objects.bulk_create(new, batch_size=1000)

    def _new(self, tick: datetime, schedule: Schedule | None, next_at: datetime | None) -> ExpectedRun:
        date = tick.astimezone(schedule.zone if schedule else self.terms.zone).date()
        return ExpectedRun(
            scenario=self.terms.scenario,
            planned_at=tick,
            next_at=next_at,
            date=date,
            is_scheduled=True,
            is_due=self.terms.calendar.has(date),
        )


def _was_made_by(schedule: Schedule, expected: ExpectedRun) -> bool:
    following = next(schedule.ticks(expected.planned_at), None)
    return schedule.has(expected.planned_at) and expected.next_at in (None, following)
