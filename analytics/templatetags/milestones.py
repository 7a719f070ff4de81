"""How a milestone card reads."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from analytics.milestones.cards import Card, chance_text
from monitor.templatetags.console import NOTHING, icon

register = template.Library()
register.filter("chance", chance_text)

ICONS = {
    "late": "waiting",
    "blocked": "blocked",
    "at_risk": "warning",
    "missed": "error",
    "waiting": "waiting",
    "on_track": "running",
    "met": "finished",
}
SHORT_RUN_SECONDS = 1200


@register.simple_tag
def status_badge(card: Card) -> SafeString:
    return format_html('<span class="badge">{}{}</span>', icon(ICONS[card.status]), card.title)


@register.filter
def on_card(moment: datetime | None, card: Card) -> str:
    """With seconds only for a short run, and with the day only where it is another."""
    if moment is None:
        return NOTHING
    local, main = (
        timezone.localtime(moment),
        timezone.localtime(card.estimated_finish or card.deadline or moment),
    )
    time = f"{local:%H:%M:%S}" if card.span < SHORT_RUN_SECONDS else f"{local:%H:%M}"
    near = local.date() == main.date() or abs((local - main).total_seconds()) < 6 * 3600
    return time if near else f"{local.day} {local:%b} {time}"


@register.filter
def polyline(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{1 - y:.3f}" for x, y in points)
