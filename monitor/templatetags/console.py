"""Tags and filters that keep figures, states and links the same on every screen."""

from datetime import datetime
from typing import Any

from django import template
from django.http import QueryDict
from django.urls import reverse
from django.utils import timezone
from django.utils.html import conditional_escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from pydantic_core import to_json

from monitor import wording
from monitor.analysis.critical import CriticalPath, describe
from monitor.analysis.reasons import Reason
from monitor.analysis.snapshot import COLOUR_CODE, Snapshot
from monitor.functions.context import ExecutionContext
from monitor.models import Run
from monitor.states import CHIPS
from monitor.store.read import StoredRun
from monitor.wording import Sentence, TaskName
from tasker_site.terminal import command_name

register = template.Library()

NOTHING = "–"
MOST_STEPS = 150
WITH_PANEL = ("monitor", "graph")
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
    return wording.duration(seconds) if seconds >= 0.0005 else NOTHING


@register.filter
def signed(seconds: float) -> str:
    return (
        f"{'+' if seconds > 0 else '−'}{wording.duration(abs(seconds))}"
        if abs(seconds) >= 0.0005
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
    return clock(moment, "%H:%M" if timezone.localdate(moment) == timezone.localdate() else "%Y-%m-%d %H:%M")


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
def without_colours(output: str) -> str:
    return COLOUR_CODE.sub("", output)


@register.filter
def in_words(code: str) -> str:
    """What the SQL functions say, for people."""
    return IN_WORDS[code]


@register.filter
def next_action(run: Run, context: ExecutionContext) -> str:
    """The function's advice is for a run that is still going."""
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
def number(value: int) -> str:
    return f"{value:,}"


@register.simple_tag
def chart_data(name: str, data: object) -> SafeString:
    """As Django's `json_script`, but it takes dataclasses, and is ten times as quick."""
    text = to_json(data, inf_nan_mode="null").decode().replace("<", "\\u003c")
    return format_html('<script type="application/json" id="{}">{}</script>', name, mark_safe(text))


@register.simple_tag
def command() -> str:
    return command_name()


@register.simple_tag
def zone() -> str:
    return timezone.get_current_timezone_name()


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', ICONS.get(name, name)
    )


@register.simple_tag
def badge(state: str) -> SafeString:
    return format_html('<span class="badge {}">{}{}</span>', state, icon(state), state.capitalize())


@register.simple_tag
def progress(task_states: dict[str, int]) -> SafeString:
    states = [state for chip in ("success", "manual", "error", "running", "waiting") for state in CHIPS[chip]]
    parts = [(state, task_states[state]) for state in states if state in task_states]
    label = ", ".join(f"{number:,} {state}" for state, number in parts)
    bars = format_html_join("", '<i class="{}" style="flex-grow:{}"></i>', parts)
    return format_html(
        '<span class="progress" role="img" aria-label="{0}" title="{0}">{1}</span>', label, bars
    )


@register.simple_tag(takes_context=True)
def address(context: template.Context, without: str = "", **changes: object) -> str:
    """The Monitor's address with some parameters changed. From another page, it starts afresh."""
    request = context["request"]
    query = request.GET if request.path == reverse("monitor") else QueryDict()
    return _changed(reverse("monitor"), query, without, changes)


@register.simple_tag(takes_context=True)
def here(context: template.Context, without: str = "", **changes: object) -> str:
    """This page's address with some parameters changed."""
    return _changed(context["request"].path, context["request"].GET, without, changes)


def _changed(path: str, query: QueryDict, without: str, changes: dict[str, object]) -> str:
    query = query.copy()
    for name in without.split():
        query.pop(name, None)
    for name, value in changes.items():
        query.setlist(name, [str(item) for item in (value if isinstance(value, list) else [value]) if item])
    return f"{path}?{query.urlencode()}".removesuffix("?")


@register.simple_tag(takes_context=True)
def page_address(context: template.Context, parameter: str, page: int) -> str:
    # Other runs have other tasks, so their list starts again too.
    return address(context, "page", **{parameter: page if page > 1 else None})


@register.simple_tag(takes_context=True)
def keep(context: template.Context, names: str) -> SafeString:
    """Hidden fields, for the parameters that a form should carry along."""
    query = context["request"].GET
    fields = ((name, value) for name in names.split() for value in query.getlist(name))
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields)


@register.filter
def toggled(items: list[object], item: object) -> list[object]:
    return [other for other in items if other != item] if item in items else [*items, item]


@register.inclusion_tag("partials/sort_header.html", takes_context=True)
def sort_header(
    context: template.Context, parameter: str, first: str, title: str, kind: str = ""
) -> dict[str, Any]:
    """`first` is the order that a first click gives, and a second click reverses it."""
    column, current = first.removeprefix("-"), context[parameter]
    active = current.removeprefix("-") == column
    following = first if not active else column if current.startswith("-") else f"-{column}"
    return {
        "id": f"{parameter}-{column}",
        "title": title,
        "kind": kind,
        "direction": active and ("descending" if current.startswith("-") else "ascending"),
        "href": address(context, parameter.replace("sort", "page"), **{parameter: following}),
    }


@register.simple_tag(takes_context=True)
def task_address(context: template.Context, stored: StoredRun, name: str) -> str:
    """Opens the task's panel: on this page if it has one, or else in the Monitor."""
    if context["request"].resolver_match.url_name in WITH_PANEL:
        return here(context, "attempt", task=stored.task_ids[name])
    return address(context, "", run=stored.row.id, task=stored.task_ids[name])


@register.simple_tag(takes_context=True)
def task_link(context: template.Context, stored: StoredRun, task: TaskName, longest: int = 500) -> SafeString:
    href = task_address(context, stored, task.name)
    return format_html(
        '<a class="task-name" href="{}" title="{}">{}</a>', href, task.name, shortened(task.label, longest)
    )


@register.simple_tag(takes_context=True)
def sentence(context: template.Context, stored: StoredRun, parts: Sentence, longest: int = 70) -> SafeString:
    pieces = (
        task_link(context, stored, it, longest) if isinstance(it, TaskName) else conditional_escape(it)
        for it in parts
    )
    return mark_safe("".join(pieces))


@register.inclusion_tag("partials/critical_path.html", takes_context=True)
def path_table(
    context: template.Context, stored: StoredRun, run: Snapshot, path: CriticalPath
) -> dict[str, Any]:
    def width(seconds: float) -> str:
        return f"{100 * seconds / (path.length or 1):.2f}"

    def reason_row(reason: Reason) -> dict[str, Any]:
        freed_by = run.tasks.get(reason.freed_by or "")
        return {"reason": reason, "text": describe(run, reason), "freed_by": freed_by and freed_by.title}

    steps = [
        {
            "left_out": left_out,
            "link": link,
            "predicted": path.is_predicted(link),
            "reasons": list(map(reason_row, link.reasons)),
            "from": width(link.step.ready),
            "widths": {part: width(getattr(link.step, part)) for part in ("wait", "retry", "work")},
        }
        for left_out, link in path.largest_links(MOST_STEPS)
    ]
    return {"request": context["request"], "stored": stored, "path": path, "steps": steps}


@register.simple_tag(takes_context=True)
def path_address(context: template.Context, stored: StoredRun, name: str) -> str:
    href = task_address(context, stored, name)
    return href if "path" in context["request"].GET else f"{href}&path=1"
