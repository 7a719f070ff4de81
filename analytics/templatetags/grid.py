"""The cells of a scenario's grid. There are over a thousand, which a template would take too long over."""

from html import escape

from django import template
from django.utils.safestring import SafeString, mark_safe

from analytics.scenarios.columns import Cell
from analytics.scenarios.grid import Grid
from monitor.lib.urls import path_of
from monitor.lib.wording import duration
from monitor.models import NamedTask

register = template.Library()

CELL = '<td><a class="{}" href="{}" tabindex="-1" aria-label="{}"></a></td>'


@register.simple_tag
def grid_cells(grid: Grid, task: NamedTask, by_state: bool) -> SafeString:
    cells = []
    for it in grid.runs:
        if (cell := it.column.cells.get(task.id)) is None:
            cells.append("<td></td>")
            continue
        if (is_culprit := task.id in it.culprits) and not it.failed:
            cell = cell._replace(more=cell.excess)  # a task that varies widely is still not "as usual" here
        classes = [
            ("" if by_state else cell.shade) or cell.state,
            *["retried"] * (cell.tries > 1),
            *["culprit"] * is_culprit,
            *["waiter"] * (is_waiter := bool(it.blame and it.blame.waiter_id == task.id)),
        ]
        words = _words(cell) + "; the main cause of this late run" * (is_culprit and not it.failed)
        words += "; its wait to start made this run late" * is_waiter
        url = f"{path_of('monitor')}?run={it.run.id}&task={cell.task_id}"
        cells.append(CELL.format(" ".join(classes), escape(url), escape(words)))
    return mark_safe("".join(cells))


@register.simple_tag
def usual_time(grid: Grid, task: NamedTask) -> float | None:
    """As of the latest run that has the task."""
    cells = (it.column.cells.get(task.id) for it in reversed(grid.runs))
    return next((it.usual for it in cells if it and it.usual is not None), None)


def _words(cell: Cell) -> str:
    words = "Failed" if cell.state == "error" else cell.state.capitalize()
    if cell.seconds is not None:
        words += f" {'for' if cell.state == 'running' else 'after'} {duration(cell.seconds)}"
    if cell.tries > 1:
        words += f" and {cell.tries:,} tries"
    if cell.more:
        difference = f"{duration(abs(cell.more))} {'longer' if cell.more > 0 else 'less'}"
        return f"{words}, {difference} than its usual {duration(cell.usual or 0)}"
    return words if cell.usual is None else f"{words}; it usually takes {duration(cell.usual)}"
