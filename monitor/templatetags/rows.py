"""The rows of the Monitor. They are drawn again on every change, which a template takes too long over."""

from collections.abc import Iterator
from html import escape

from django import template
from django.utils.safestring import SafeString, mark_safe

from monitor.functions.context import ExecutionContext
from monitor.models import Run, Scenario, Task
from monitor.templatetags.console import (
    NOTHING,
    badge,
    called,
    clock,
    duration,
    icon,
    in_words,
    next_action,
    percent,
    progress,
    when,
)
from monitor.templatetags.links import address, toggled

register = template.Library()

CRITICAL = (
    ' <span class="critical" role="img" aria-label="on the critical path"'
    ' title="On its run\'s critical path">{}</span>'
)


@register.simple_tag(takes_context=True)
def run_rows(context: template.Context) -> SafeString:
    rows = (
        _row(run.id, ' class="chosen"' * (run.id in context["scope_ids"]), _run_cells(context, run, *its))
        for run, *its in context["run_rows"]
    )
    return mark_safe("\n".join(rows))


@register.simple_tag(takes_context=True)
def task_rows(context: template.Context) -> SafeString:
    tasks, chosen = context["tasks"].items, context["panel"] and context["panel"]["row"].id
    context = template.Context(context.flatten())  # each row looks its values up
    links = {run.id: _run_link(run) for run in {it.run for it in tasks}} if context["of_several_runs"] else {}
    marks = {chosen: ' class="chosen" aria-current="true"'}
    rows = (_row(it.id, marks.get(it.id, ""), _task_cells(context, it, links.get(it.run_id))) for it in tasks)
    return mark_safe("\n".join(rows))


def _row(key: int, mark: str, cells: Iterator[tuple[str, str]]) -> str:
    """A cell is its classes and its HTML."""
    html = "".join(f'<td class="{kind}">{it}</td>' if kind else f"<td>{it}</td>" for kind, it in cells)
    return f'<tr data-row data-key="{key}"{mark}>{html}</tr>'


def _run_cells(
    context: template.Context, run: Run, standing: ExecutionContext | None, has_health: bool
) -> Iterator[tuple[str, str]]:
    title, chosen = escape(str(run)), context["chosen_ids"]
    toggling = escape(address(context, "page", run=toggled(chosen, run.id)))
    choosing = escape(address(context, "page task path parents_of children_of", run=run.id))
    box = f'type="checkbox" id="choose-{run.id}" aria-label="Show the tasks of {title}"'
    yield "tick", f'<input {box}{" checked" * (run.id in chosen)} hx-get="{toggling}">'
    yield "name", f'<a id="run-{run.id}" data-row-link href="{choosing}" title="{title}">{_run_name(run)}</a>'
    yield "", badge("stale" if run.stale else run.state)
    yield "medium", badge(standing.health_status) if standing and has_health else NOTHING
    yield "wide", in_words(standing.execution_status) if standing and has_health else NOTHING
    yield "roomy", next_action(run, standing) if standing else ""
    yield "wide", run.date.isoformat() if run.date else NOTHING
    yield "roomy", clock(run.started_at, "%Y-%m-%d %H:%M")
    yield "figure", escape(duration(run.elapsed))
    completed = escape(percent(standing.completion_percentage)) if standing else ""
    yield "figure medium", f"{completed} {progress(run.task_states)}"
    explaining = f'href="{run.get_absolute_url()}" hx-boost="false" aria-label="Explain {title}"'
    yield "figure", f"<a {explaining}>Explain →</a>"


def _run_name(run: Run) -> str:
    name = f"<b>{escape(run.scenario.name)}</b>{_tag(run.scenario)} {_muted(called(run))}"
    if run.iteration and run.iteration not in run.key:
        return f'{name} <span class="tag" title="Iteration">{escape(run.iteration)}</span>'
    return name


def _tag(scenario: Scenario) -> str:
    if scenario.is_example:
        return ' <span class="tag roomy">example</span>'
    return f' <span class="tag medium">{escape(scenario.namespace)}</span>' * (
        scenario.namespace != "default"
    )


def _muted(text: str) -> str:
    return f'<span class="muted">{escape(text)}</span>'


def _run_link(run: Run) -> str:
    link = f'class="quiet" href="{run.get_absolute_url()}" hx-boost="false" title="{escape(str(run))}"'
    return f"<a {link}>{escape(run.scenario.name)} {_muted(called(run))}</a>"


def _task_cells(context: template.Context, task: Task, run_link: str | None) -> Iterator[tuple[str, str]]:
    if context["allowed"] and context["may_operate"]:
        yield "tick", _selector(task, context["allowed"][task.id]) if task.id in context["allowed"] else ""
    yield "name", _task_name(context, task)
    yield "", badge("blocked" if task.blocked else task.state)
    if run_link:
        yield "medium short", run_link
    if context["groups"]:
        yield "roomy short", _filter_link(context, "group", task.group)
    if context["connections"]:
        yield "roomy short", _filter_link(context, "connection", task.connection)
    if estimate := context["estimates"].get(task.id):
        start, end = map(when, estimate)
        yield "roomy", f'<i class="muted" title="Estimated start and finish">to run {start}–{end}</i>'
    else:
        yield "roomy", clock(task.started_at)
    yield "figure", escape(duration(task.elapsed))
    yield "figure medium" + " retried" * (task.try_count > 1), str(task.try_count or NOTHING)


def _selector(task: Task, actions: str) -> str:
    label = f'aria-label="Select {escape(str(task.named_task))}"'
    return f'<input type="checkbox" name="selected" value="{task.id}" data-allows="{actions}" {label}>'


def _task_name(context: template.Context, task: Task) -> str:
    href, title = escape(address(context, "attempt", task=task.id)), escape(task.named_task.name)
    html = f'<a id="task-{task.id}" data-row-link href="{href}" title="{title}">{escape(str(task))}</a>'
    if task.critical_seconds is not None:
        html += CRITICAL.format(icon("path"))
    if queue_wait := context["queue_waits"].get(task.id):
        html += f' <span class="muted queue-wait">waits for {escape(queue_wait.subject)}</span>'
    return html


def _filter_link(context: template.Context, parameter: str, value: str | None) -> str:
    href = escape(address(context, "page", **{parameter: value}))
    return f'<a class="quiet" href="{href}">{escape(value)}</a>' if value else ""
