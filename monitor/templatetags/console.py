"""Tags and filters that keep figures and states the same on every screen."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from pydantic_core import to_json

from monitor.documents.run_names import run_name
from monitor.documents.states import CHIPS
from monitor.functions.context import ExecutionContext
from monitor.lib import wording
from monitor.lib.terminal import command_name
from monitor.lib.topics import Topic
from monitor.models import Run
from monitor.sources.traits import traits_of

register = template.Library()
register.filter(wording.without_colours)

NOTHING, MOST_FOLLOWED = "–", 500
ICONS = {
    "success": "finished",
    "manual": "held",
    "timeout": "error",
    "lost": "error",
    "unknown": "stale",
    "healthy": "finished",
    "recovering": "warning",
    "late": "warning",
    "current": "finished",
    "failing": "error",
    "silent": "stale",
    "starting": "waiting",
    "paused": "held",
    "idle": "skipped",
    "conflict": "error",
    "replaced": "retried",
    "added": "plus",
    "new": "plus",
    "unchanged": "finished",
}
IN_WORDS = {
    "has_ready_steps": "Tasks ready",
    "processing": "Processing",
    "blocked_by_failures": "Blocked by failures",
    "all_complete": "All complete",
    "waiting_for_dependencies": "Waiting",
    "execute_ready_steps": "Start the ready tasks",
    "wait_for_completion": "Let it run",
    "handle_failures": "Handle the failures",
    "finalize_task": "Close the run",
    "wait_for_dependencies": "Wait",
}


@register.filter
def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else wording.duration(seconds)


@register.filter
def milliseconds(value: float | None) -> str:
    return NOTHING if value is None else wording.duration(value / 1000)


@register.filter
def share(seconds: float) -> str:
    return wording.duration(seconds) if seconds >= wording.INSTANT else NOTHING


@register.filter
def signed(seconds: float) -> str:
    return (
        f"{'+' if seconds > 0 else '−'}{wording.duration(abs(seconds))}"
        if abs(seconds) >= wording.INSTANT
        else NOTHING
    )


@register.filter
def lookup(mapping: dict[object, object], key: object) -> object:
    return mapping.get(key)


@register.filter
def clock(moment: datetime | None, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return timezone.localtime(moment).strftime(pattern) if moment else NOTHING


@register.filter
def when(moment: datetime) -> str:
    """With its date, unless that is today's."""
    local = timezone.localtime(moment)
    return local.strftime("%H:%M" if is_today(local) else "%Y-%m-%d %H:%M")


def is_today(local: datetime) -> bool:
    return local.date() == timezone.now().astimezone(local.tzinfo).date()


@register.filter
def called(run: Any) -> str:
    """Takes a run's key, or anything that has one."""
    key, started_at = getattr(run, "key", run), getattr(run, "started_at", None)
    return run_name(str(key), started_at, timezone.get_current_timezone())


@register.filter
def called_in_full(run: Run) -> str:
    return f"{run.scenario}/{called(run)}"


@register.filter
def ago(moment: datetime | None) -> str:
    if moment is None:
        return "Never"
    return f"{wording.duration(max(round((timezone.now() - moment).total_seconds()), 1))} ago"


@register.filter
def shortened(name: str, longest: int) -> str:
    """Long names often differ only at one end, so both ends stay."""
    return name if len(name) <= longest else f"{name[: longest // 3]}…{name[longest // 3 + 1 - longest :]}"


@register.filter
def in_words(code: str) -> str:
    """What the SQL functions say, for people."""
    return IN_WORDS[code]


@register.filter
def next_action(run: Run, context: ExecutionContext) -> str:
    """The function's advice is for a run that is still running."""
    if run.stale:
        return "Check its source"
    if run.dispatched and context.recommended_action == "execute_ready_steps" and run.finished_at is None:
        return "Wait for their turn"
    ended = {"error": IN_WORDS["handle_failures"], "finished": NOTHING, "cancelled": NOTHING}
    backing_off = context.recommended_action == "wait_for_dependencies" and context.failed_tasks
    return ended.get(run.state) or (
        "Wait for the retry" if backing_off else IN_WORDS[context.recommended_action]
    )


@register.filter
def percent(rate: float | None) -> str:
    """Never rounds a little to none, or nearly all to all."""
    if rate is None:
        return NOTHING
    return "<1%" if 0 < rate < 1 else ">99%" if 99 < rate < 100 else f"{rate:.0f}%"


@register.filter
def share_in_percent(share: float | None) -> str:
    return percent(None if share is None else 100 * share)


@register.filter
def some(names: list[str]) -> str:
    return wording.plain(wording.listing(names))


@register.filter
def number(value: int) -> str:
    return f"{value:,}"


@register.simple_tag
def chart_data(name: str, data: object) -> SafeString:
    """As Django's `json_script`, but it takes dataclasses, and is ten times as quick."""
    text = to_json(data, inf_nan_mode="null").decode().replace("<", "\\u003c")
    return format_html('<script type="application/json" id="{}">{}</script>', name, mark_safe(text))


@register.filter
def or_topics_of(every: str, scenario_ids: Collection[int] | None) -> str:
    """A page of a few scenarios follows only those, in place of `every`."""
    if scenario_ids is None or len(scenario_ids) > MOST_FOLLOWED:
        return every
    names = [Topic.SCENARIO, *[Topic.CARDS_OF] * (Topic.CARDS in every.split())]
    return " ".join(f"{name}-{it}" for name in names for it in scenario_ids)


@register.simple_tag
def command() -> str:
    return command_name()


@register.simple_tag
def zone() -> str:
    return timezone.get_current_timezone_name()


@register.simple_tag
@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', ICONS.get(name, name)
    )


@register.simple_tag
@cache
def badge(state: str) -> SafeString:
    return format_html('<span class="badge {}">{}{}</span>', state, icon(state), state.capitalize())


@register.simple_tag
def progress(task_states: dict[str, int]) -> SafeString:
    states = [state for chip in ("success", "manual", "error", "running", "waiting") for state in CHIPS[chip]]
    parts = [(state, task_states[state]) for state in states if state in task_states]
    label = ", ".join(f"{number:,} {state}" for state, number in parts)
    # Only our own words and numbers, so nothing needs escaping.
    bars = "".join(f'<i class="{state}" style="flex-grow:{number:d}"></i>' for state, number in parts)
    return mark_safe(f'<span class="progress" role="img" aria-label="{label}" title="{label}">{bars}</span>')


register.filter("traits", traits_of)


@register.filter
def with_code(text: str) -> SafeString:
    return mark_safe(re.sub("`(.*?)`", r"<code>\1</code>", escape(text)))
