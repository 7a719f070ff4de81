"""The alerts of a delivery: at risk, then blocked, then missed or recovered. Each comes at most once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from analytics.alerts.across_runs import MOST_LISTED, effect
from analytics.alerts.conditions import Condition, clock
from analytics.alerts.horizon import LONGEST_OUTAGE, is_recent
from analytics.alerts.of_starts import absence_of, has_left_the_queue, queued_runs, start_overdue_at
from analytics.deliveries.judging import HEARD_IN_TIME
from analytics.deliveries.record import catch_up
from analytics.milestones.card import SHORT_RUN_SECONDS, Card, chance_text
from analytics.milestones.delivery_cards import card_of
from analytics.models import Alert, Delivery
from analytics.sla.causes import add_causes
from monitor.lib.composed import composed_once
from monitor.lib.wording import duration, listing, plain
from monitor.models import PendingChange, Run, Source

KINDS = "milestone_at_risk milestone_missed milestone_recovered"
SAFE_AGAIN, SAFE_FOR = 0.25, timedelta(minutes=5)  # a share of the chance that raises it
TIME_FOR_A_CARD, CAUSES_AT_ONCE = timedelta(seconds=3), 5
TIME_TO_CATCH_UP = timedelta(minutes=1)  # for the sources, after the console was away


class Deadlines:
    def __init__(self) -> None:
        self._began_at: datetime | None = None

    def is_due(self, since: datetime) -> bool:
        """A deadline has passed since then, so the next look should not wait for its turn."""
        return bool(_unmet_between(since - HEARD_IN_TIME, timezone.now() - HEARD_IN_TIME))

    def __call__(self) -> Iterator[Condition]:
        now = timezone.now()
        passed = self._heard_until(now) - HEARD_IN_TIME
        _take_in_what_decides(passed)
        add_causes(CAUSES_AT_ONCE, Q(reached_at__gt=now - LONGEST_OUTAGE))  # or their alerts would go without
        deliveries = _in_trouble(now)
        raised = dict(
            Alert.objects.filter(key__in=[key for it in deliveries for key in _keys(it)]).values_list(
                "key", "effect"
            )
        )
        runs = Run.objects.defer("details").in_bulk(
            {it.run_id or it.scenario.tracking.latest_run_id for it in deliveries} - {None}
        )
        queued, expected = queued_runs(), defaultdict[int, list[str]](list)
        links = Delivery.expected.through.objects.filter(delivery__in=deliveries)
        for delivery_id, expected_id, run_id in links.values_list(
            "delivery_id", "expectedrun_id", "expectedrun__runs__run_id"
        ):
            expected[delivery_id] += [f"expected {expected_id}", *[f"run {run_id}"] * bool(run_id)]
        endangered = defaultdict[str, list[Delivery]](list)  # by the run above them that they wait for
        for it in deliveries:
            if it.card and it.status in ("at_risk", "late") and it.deadline > now:
                endangered[it.card.get("cause", "")].append(it)
        for delivery in deliveries:
            run = runs.get(delivery.run_id or delivery.scenario.tracking.latest_run_id or 0)
            if delivery.run_id not in queued:
                yield from _Alerts(delivery, run, expected[delivery.id], raised).holding(
                    passed, now, endangered
                )

    def _heard_until(self, now: datetime) -> datetime:
        """What happened while the console was away is no miss until the sources have been asked."""
        self._began_at = self._began_at or now
        if now - self._began_at > TIME_TO_CATCH_UP:
            return now
        polled = Source.objects.filter(active=True, failing=False, current_as_of__lt=self._began_at).exclude(
            url=""
        )
        return polled.aggregate(at=Max("current_as_of"))["at"] or now


def _take_in_what_decides(passed: datetime) -> None:
    just_due = Delivery.objects.filter(ended_at=None, deadline__lte=passed).values("scenario_id")
    if written := set(
        PendingChange.objects.filter(scenario_id__in=just_due).values_list("scenario_id", flat=True)
    ):
        catch_up(seconds=1, scenario_ids=written)


def _in_trouble(now: datetime) -> list[Delivery]:
    warned = Alert.objects.filter(ended_at=None, kind__in=KINDS.split()).values_list("key", flat=True)
    scenarios = {int(next(it for it in key.split()[1:] if it.isdecimal() and it != "0")) for key in warned}
    lately = Q(news_at__gt=now - LONGEST_OUTAGE)
    risky = Q(status__in=("late", "blocked", "at_risk")) | Q(
        card__miss_probability__gte=settings.TASKER_ALERT_RISK
    )
    still_open = Q(ended_at=None) & (risky | Q(deadline__lte=now) | Q(scenario_id__in=scenarios))
    ended = lately & (Q(missed=True) | Q(corrected_at__isnull=False) | Q(scenario_id__in=scenarios))
    deliveries = Delivery.objects.filter(still_open | ended).exclude(status="excused")
    return list(deliveries.select_related("scenario__tracking").order_by("deadline", "id"))


def _keys(delivery: Delivery) -> tuple[str, str, str, str]:
    """At risk, blocked, missed and recovered."""
    key, risk = delivery.key, "milestone_at_risk"
    return (
        f"{risk} 0 {key}",
        f"{risk} blocked {key}",
        f"milestone_missed {key}",
        f"milestone_recovered 0 {key}",
    )


class _Alerts:
    def __init__(
        self, delivery: Delivery, run: Run | None, troubles: list[str], raised: dict[str, str]
    ) -> None:
        """Without a run of its own, `run` is the scenario's latest. `raised` has each alert's effect."""
        self.delivery, self.run, self.card = delivery, run, card_of(delivery)
        self.keys = _keys(delivery)
        self.at_risk, self.blocked, self.missed, self.recovered = (key in raised for key in self.keys)
        effects = [raised[it] for it in self.keys[:3] if it in raised]
        self.all_clear = effects[-1] if effects and all(effects) else ""  # is for those who had a warning
        self.troubles = troubles if delivery.has_run else [*troubles, absence_of(delivery.scenario.tracking)]

    def holding(
        self, passed: datetime, now: datetime, endangered: Mapping[str, list[Delivery]]
    ) -> Iterator[Condition]:
        delivery, card = self.delivery, self.card
        was_warned = self.at_risk or self.blocked
        if delivery.reached_at and not delivery.missed:
            if (was_warned or self.missed) and not self.recovered:
                yield replace(self._say(3, "met"), is_over=True, is_news=True, effect=self.all_clear)
        elif delivery.deadline <= passed or delivery.reached_at:
            yield replace(self._say(2, "missed"), is_over=bool(delivery.reached_at))
        elif not self.recovered:
            threshold, chance = settings.TASKER_ALERT_RISK, card.miss_probability or 0
            may_warn = now <= delivery.deadline and self._may_warn(now)
            if self.blocked or (card.status == "blocked" and may_warn):
                is_worded = delivery.card and delivery.card["status"] == "blocked"
                yield replace(
                    self._say(1, "is blocked, and may miss"),
                    patience=TIME_FOR_A_CARD * (not is_worded),
                    effect=card.cause and effect(card.cause, delivery.scenario_id),
                )
            elif self.at_risk or (may_warn and (card.status == "late" or chance >= threshold)):
                # News of linked runs comes in no fixed order, so a risk that rests on them has to last.
                is_linked = card.blocker is not None and card.blocker.run_id is not None
                warning = replace(self._say(0, "may miss"), patience=TIME_FOR_A_CARD * is_linked)
                yield self._with_others(warning, endangered[card.cause] if card.cause else [])
            if was_warned and card.status == "on_track" and chance < SAFE_AGAIN * threshold:
                yield replace(
                    self._say(3, "is on track again for"),
                    is_over=True,
                    patience=SAFE_FOR,
                    effect=self.all_clear,
                )

    def _with_others(self, condition: Condition, alike: list[Delivery]) -> Condition:
        """Each of the deliveries that one slow run endangers names the rest, so one alert tells of all."""
        own, cause = self.delivery, f"slow {self.card.cause}"
        others = [it for it in alike if it.id != own.id]
        if not others:
            return condition
        names = [f"“{it.milestone}” of {it.scenario}, due {_clock(it.deadline, it)}" for it in others]
        return replace(
            condition,
            cause=f"{condition.cause} That also puts at risk: {plain(listing(names, MOST_LISTED))}.",
            lists=[effect(cause, it.id) for it in others],
            effect=effect(cause, own.id),
        )

    def _may_warn(self, now: datetime) -> bool:
        if self.run is None:
            return True
        if self.delivery.has_run:
            return self.run.state != "cancelled" and self.run.run_type != "backfill"
        overdue_at, looks_absent_while_running = start_overdue_at(self.delivery.planned_at, self.run)
        return not looks_absent_while_running or now > overdue_at or bool(self.card.cause)

    def _say(self, which: int, verb: str) -> Condition:
        it, (kind, _, key) = self.delivery, self.keys[which].partition(" ")
        title = f"{it.scenario}: “{it.milestone}” {verb} its deadline of {_clock(it.deadline, it)}"
        page = self.run.get_absolute_url() if self.run and it.run_id else it.get_absolute_url()
        cause, is_news = _cause(self.card, it), is_recent(it.news_at)
        if not (is_news or self.missed) and it.news_at and it.run_id and self.run:
            is_news = has_left_the_queue(self.run)
        return Condition(kind, key, title, cause, page, it.scenario, is_news, troubles=self.troubles)


def _cause(card: Card, delivery: Delivery) -> str:
    said = [f"{card.text}."]
    if card.estimated_finish and not card.reached:
        chance = f"; the chance of a miss is {chance_text(card.miss_probability or 0)}"
        opening = "It is" if delivery.has_run or card.blocker else "If it starts now, it is"
        is_ahead = timezone.now() <= delivery.deadline
        said = [f"{opening} expected at {_clock(card.estimated_finish, delivery)}{chance * is_ahead}."]
        said += [f"It now waits for {card.blocker.label}."] if card.blocker else []
    if not delivery.has_run:
        start, is_early = clock(delivery.planned_at, delivery.zone), timezone.now() < delivery.planned_at
        said.append(
            f"Its run is due to start at {start}."
            if is_early
            else f"Its run was due to start at {start}, and has not."
        )
    elif delivery.cause:
        said.append(delivery.cause)
    elif card.status != "met":
        said += [f"The run started {duration(card.started_late)} late."] if card.started_late else []
        said += [f"It fell behind during {card.fell_behind_during.label}."] if card.fell_behind_during else []
    return " ".join(said + card.notes[:1])


def _clock(moment: datetime, delivery: Delivery) -> str:
    is_short = (delivery.deadline - delivery.planned_at).total_seconds() < SHORT_RUN_SECONDS
    return clock(moment, delivery.zone, seconds=is_short and bool(moment.second))


@composed_once
def _unmet_between(first: datetime, last: datetime) -> QuerySet[Delivery, tuple[int]]:
    due = Delivery.objects.filter(deadline__gte=first, deadline__lte=last)
    return due.exclude(status="met").values_list("id")[:1]
