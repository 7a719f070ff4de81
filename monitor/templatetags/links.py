"""Tags that make URLs, and that turn the names of tasks into links."""

from collections.abc import Iterable
from functools import lru_cache
from html import escape
from typing import Any
from urllib.parse import urlencode

from django import template
from django.conf import settings
from django.utils.html import conditional_escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from monitor.analysis.critical import CriticalPath, describe
from monitor.analysis.reasons import Reason
from monitor.analysis.snapshot import Snapshot
from monitor.documents.chips import Chip
from monitor.lib.urls import path_of
from monitor.lib.wording import Sentence, TaskName
from monitor.store.read import StoredRun
from monitor.store.teams import IN_A_URL
from monitor.templatetags.console import icon, shortened

register = template.Library()

MOST_STEPS = 150
WITH_PANEL = ("monitor", "graph")


@register.simple_tag(takes_context=True)
def address(context: template.Context, without: str = "", **changes: object) -> str:
    """The Monitor's URL with some parameters changed. From another page, it keeps only the team."""
    request, path = context["request"], path_of("monitor")
    if request.path == path:
        return _changed(path, request.GET.lists(), without, changes)
    # A run or a scenario that is named may be another team's.
    kept = IN_A_URL if changes.keys().isdisjoint({"run", "scenario"}) else ()
    return _changed(path, (it for it in request.GET.lists() if it[0] in kept), without, changes)


@register.simple_tag(takes_context=True)
def nav_link(context: template.Context, title: str, pages: str) -> SafeString:
    """It leads to the first of the pages, and is marked on all of them."""
    names, match = pages.split(), context["request"].resolver_match
    current = mark_safe(' aria-current="page"' if match and match.url_name in names else "")
    return format_html('<a href="{}{}"{}>{}</a>', path_of(names[0]), context["team_query"], current, title)


@register.simple_tag(takes_context=True)
def here(context: template.Context, without: str = "", **changes: object) -> str:
    """This page's URL with some parameters changed."""
    return _changed(context["request"].path, context["request"].GET.lists(), without, changes)


@register.simple_tag(takes_context=True)
def page_here(context: template.Context, parameter: str, page: int) -> str:
    return here(context, "", **{parameter: page if page > 1 else None})


def _changed(path: str, query: Iterable[tuple[str, Any]], without: str, changes: dict[str, object]) -> str:
    dropped = without.split()
    values = {name: its for name, its in query if name not in dropped}
    for name, value in changes.items():
        values[name] = [item for item in (value if isinstance(value, list) else [value]) if item]
    pairs = [_pair(name, str(item)) for name, its in values.items() for item in its]
    return f"{path}?{'&'.join(pairs)}" if pairs else path


@lru_cache(1000)
def _pair(name: str, value: str) -> str:
    """Kept, since each row of a list repeats most of them."""
    return urlencode({name: value})


@register.simple_tag(takes_context=True)
def page_address(context: template.Context, parameter: str, page: int) -> str:
    # Other runs have other tasks, so their list starts again too.
    return here(context, "page" * (parameter == "run_page"), **{parameter: page if page > 1 else None})


@register.simple_tag(takes_context=True)
def keep(context: template.Context, names: str = "") -> SafeString:
    """Hidden fields, for the parameters that a form should carry along. The team is always among them."""
    query = context["request"].GET
    fields = (
        (name, value) for name in dict.fromkeys([*names.split(), *IN_A_URL]) for value in query.getlist(name)
    )
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields)


@register.simple_tag
def run_url(run_id: int) -> str:
    return path_of(settings.RUN_PAGE, run_id)


@register.filter
def toggled(items: list[object], item: object) -> list[object]:
    return [other for other in items if other != item] if item in items else [*items, item]


@register.simple_tag(takes_context=True)
def sort_header(
    context: template.Context, parameter: str, first: str, title: str, kind: str = ""
) -> SafeString:
    """`first` is the order that a first click gives, and a second click reverses it."""
    column, current = first.removeprefix("-"), context[parameter]
    active = current.removeprefix("-") == column
    following = first if not active else column if current.startswith("-") else f"-{column}"
    direction = f'aria-sort="{"descending" if current.startswith("-") else "ascending"}"' * active
    href = escape(here(context, parameter.replace("sort", "page"), **{parameter: following}))
    link = f'<a id="{parameter}-{escape(column)}" href="{href}">{escape(title)}</a>'
    return mark_safe(f'<th class="{escape(kind)}" {direction}>{link}</th>')


@register.simple_tag(takes_context=True)
def chip_links(context: template.Context, chips: Iterable[Chip]) -> SafeString:
    """A click on the chosen one takes the filter off."""
    links = []
    for chip in chips:
        is_chosen = context["request"].GET.get("chip") == chip.name
        href = escape(here(context, "page", chip=None if is_chosen else chip.name))
        marks = f'class="chip {chip.name}{" none" * (not chip.count)}" id="chip-{chip.name}" hx-boost="true"'
        marks += ' aria-current="true"' * is_chosen
        asides = f" <small>{escape(', '.join(chip.asides))}</small>" if chip.asides else ""
        words = f"{icon(chip.name)}{chip.name.capitalize()} <b>{chip.count:,}</b>{asides}"
        links.append(f'<a {marks} href="{href}">{words}</a>')
    return mark_safe(f'<nav class="chips" aria-label="Filter by status">{" ".join(links)}</nav>')


def _task_address(context: template.Context, stored: StoredRun, task: TaskName) -> str:
    """Opens the task's panel: on this page if it has one, or else in the Monitor."""
    if task.run_id is not None:
        return _changed(path_of("monitor"), (), "", {"run": task.run_id, "task": task.id})
    if context["request"].resolver_match.url_name in WITH_PANEL:
        return here(context, "attempt", task=stored.task_ids[task.name])
    if at := context["request"].GET.get("at"):  # the Monitor shows only the present
        return _changed(
            path_of(settings.GRAPH_PAGE, stored.row.id),
            (),
            "",
            {"at": at, "task": stored.task_ids[task.name]},
        )
    return address(context, "", run=stored.row.id, task=stored.task_ids[task.name])


@register.simple_tag(takes_context=True)
def task_link(context: template.Context, stored: StoredRun, task: TaskName, longest: int = 500) -> SafeString:
    if task.run_id == 0:
        return conditional_escape(shortened(task.label, longest))
    href, label = escape(_task_address(context, stored, task)), escape(shortened(task.label, longest))
    return mark_safe(f'<a class="task-name" href="{href}" title="{escape(task.name)}">{label}</a>')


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
def path_address(context: template.Context, stored: StoredRun, task: TaskName) -> str:
    href = _task_address(context, stored, task)
    return href if "path" in context["request"].GET and task.run_id is None else f"{href}&path=1"
