"""The Dashboard's runs. They are drawn again on every change, which a template takes too long over."""

from collections.abc import Iterable
from html import escape

from django import template
from django.utils.safestring import SafeString, mark_safe

from analytics.dashboard.runs import RunLine
from monitor.models import Run
from monitor.templatetags.console import badge, called, duration, icon, progress, when
from monitor.templatetags.links import address, here, sentence

register = template.Library()

FAILING = "A task has failed with no retries left, while others continue"
BADGES = {
    "late": f'<span class="badge">{icon("late")}Running long</span>',
    "failing": f'<span class="badge" title="{FAILING}">{icon("error")}Task failed</span>',
}


@register.simple_tag(takes_context=True)
def run_lines(context: template.Context, lines: Iterable[RunLine]) -> SafeString:
    return mark_safe("\n".join(_line(context, it) for it in lines))


def _line(context: template.Context, line: RunLine) -> str:
    run, title = line.run, escape(str(line.run))
    alone = escape(here(context, "from to hours part runs", run=run.id))
    in_the_monitor = f'href="{escape(address(context, run=run.id))}" title="Its tasks in the Monitor"'
    done = f"{run.completed_count:,} of {run.task_count:,} {progress(run.task_states)}"
    parts = (
        f"<span>{BADGES.get(line.status) or badge(line.status)}</span>",
        f'<a class="run-name" href="{alone}" hx-boost="true" title="Show only {title}">{_name(run)}</a>',
        f'<span class="muted when">{_moment(run)}</span>',
        f'<span class="figure took">{_length(line)}</span>',
        f'<a class="figure done" {in_the_monitor}>{done}</a>',
        f'<a class="figure" href="{run.get_absolute_url()}" aria-label="Explain {title}">Explain →</a>',
        _diagnosis(context, line),
    )
    return f'<li id="line-{run.id}" class="{line.status}">{" ".join(parts)}</li>'


def _name(run: Run) -> str:
    scenario = run.scenario
    tag = "example" if scenario.is_example else scenario.namespace * (scenario.namespace != "default")
    name = f"<b>{escape(scenario.name)}</b>" + f' <span class="tag">{escape(tag)}</span>' * bool(tag)
    return f'{name} <span class="muted">{escape(called(run))}</span>'


def _moment(run: Run) -> str:
    moments = {
        "silent since": run.heard_at if run.stale else None,
        "ended": run.finished_at,
        "started": run.started_at,
        "planned for": run.planned_at,
    }
    return next((f"{words} {when(it)}" for words, it in moments.items() if it), "")


def _length(line: RunLine) -> str:
    mark = ' class="long"' * line.is_long
    usual = (
        "" if line.usual is None else f' <span class="muted">usually {escape(duration(line.usual))}</span>'
    )
    return f"<b{mark}>{escape(duration(line.run.elapsed))}</b>{usual}"


def _diagnosis(context: template.Context, line: RunLine) -> str:
    """Only its first sentence, unless the run is shown alone."""
    if not (found := line.explanation):
        return ""
    sentences = found.diagnosis if context["chosen"] else found.diagnosis[:1]
    return f"<p>{' '.join(sentence(context, found.stored, it) for it in sentences)}</p>"
