"""How a milestone card reads."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from analytics.advice.report import Advice
from analytics.explaining.best_advice import LATE, ForCards, key_of
from analytics.milestones.card import SHORT_RUN_SECONDS, Card, chance_text
from analytics.models import Delivery
from analytics.models.deliveries import STATUSES
from analytics.sla.report import Counts
from monitor.lib.wording import plain
from monitor.models import Run
from monitor.templatetags.console import NOTHING, icon, is_today

register = template.Library()
register.filter("chance", chance_text)
register.filter("plainly", plain)

ICONS = {
    "late": "waiting",
    "blocked": "blocked",
    "at_risk": "warning",
    "missed": "error",
    "waiting": "waiting",
    "on_track": "running",
    "met": "finished",
    "excused": "resolved",
}


@register.simple_tag
def status_badge(card: Card) -> SafeString:
    return format_html('<span class="badge">{}{}</span>', icon(ICONS[card.status]), card.title)


@register.simple_tag(takes_context=True)
def advice_on(context: template.Context, run: Run, card: Card) -> Advice | None:
    advice: ForCards = context.get("card_advice") or {}
    return advice.get(key_of(run, card)) if card.status in LATE else None


@register.filter
def on_card(moment: datetime | None, card: Card) -> str:
    """With its day, unless that is today."""
    if moment is None:
        return NOTHING
    local = timezone.localtime(moment)
    time = local.strftime("%H:%M:%S" if card.span < SHORT_RUN_SECONDS else "%H:%M")
    return time if is_today(local) else f"{local.day} {local:%b} {time}"


@register.filter
def is_overdue(card: Card) -> bool:
    return card.miss_probability == 1 and card.deadline is not None and card.deadline < timezone.now()


@register.filter
def has_passed(moment: datetime) -> bool:
    return moment <= timezone.now()


@register.filter
def polyline(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{1 - y:.3f}" for x, y in points)


@register.simple_tag
def delivery_badge(delivery: Delivery) -> SafeString:
    status = delivery.status
    return format_html('<span class="badge is-{}">{}{}</span>', status, icon(ICONS[status]), STATUSES[status])


@register.simple_tag
def delivery_icon(delivery: Delivery) -> SafeString:
    return icon(ICONS[delivery.status])


@register.filter
def in_zone(moment: datetime | None, delivery: Delivery) -> str:
    return f"{moment.astimezone(delivery.zone):%Y-%m-%d %H:%M %Z}" if moment else NOTHING


@register.filter
def strftime(moment: datetime, pattern: str) -> str:
    return moment.strftime(pattern)


@register.filter
def attainment(percent: float | None) -> str:
    return NOTHING if percent is None else f"{percent:g}%"


@register.filter
def in_short(counts: Counts) -> str:
    parts = {
        "met": counts.met,
        "missed": counts.missed,
        "excused": counts.excused,
        "still ahead": counts.open,
    }
    return ", ".join(f"{number:,} {word}" for word, number in parts.items() if number)
