"""A comparison in Markdown, to post on a pull request."""

import re
from collections.abc import Sequence

from analytics.compare.causes import TaskDifference, worth_showing
from analytics.compare.comparing import Comparison
from analytics.compare.shared_tasks import SharedTasks
from analytics.compare.verdict import Verdict
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import printable
from monitor.lib.wording import plain
from monitor.models import Run
from monitor.templatetags.console import duration, signed

MOST_TASKS = 8
MARKUP = re.compile(r"[\\`*_\[\]<>|#~&$!]")


def comment(it: Comparison, verdict: Verdict | None) -> str:
    causes = [(plain(one.text), signed(one.seconds)) for one in worth_showing(it.causes)]
    changes = [f"- Changed: {_text(plain(one))}" for one in (*(one.text for one in it.settings), *it.graph)]
    parts = [
        f"### {_text(str(it.stored.row))}",
        f"**{_text(verdict.text)}**" if verdict else "",
        _text(plain(it.headline)),
        _table(("Cause", "Difference"), causes),
        _table(("Task", "Worked", "Against", "Difference"), task_rows(it)),
        "\n".join(changes),
        _text(" ".join(it.notes)),
    ]
    return "\n\n".join(filter(None, parts))


def comment_on_shared(run: Run, it: SharedTasks, verdict: Verdict | None) -> str:
    table = _table(("Task", "Worked", "Against", "Difference"), shared_rows(it))
    parts = f"### {_text(str(run))}", f"**{_text(verdict.text)}**" if verdict else "", table, it.note
    return "\n\n".join(filter(None, parts))


def comment_on_refusal(run: Run, refusal: Refusal) -> str:
    return f"### {_text(str(run))}\n\n**Not judged:** {_text(str(refusal))}."


def shared_rows(it: SharedTasks) -> list[tuple[str, ...]]:
    return [(printable(one.name), *_figures(one)) for one in it.tasks[:MOST_TASKS]]


def _figures(it: TaskDifference) -> tuple[str, ...]:
    return duration(it.work), duration(it.other), signed(it.more)


def task_rows(it: Comparison) -> list[tuple[str, ...]]:
    """Of those that differ most."""
    return [
        (
            printable(it.named.tasks[one.name].title.label + " (on the path)" * one.on_path),
            *_figures(one),
        )
        for one in it.tasks[:MOST_TASKS]
    ]


def _table(titles: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [titles, ("---", *["--:"] * (len(titles) - 1)), *(map(_text, it) for it in rows)]
    return "\n".join(f"| {' | '.join(it)} |" for it in lines) if rows else ""


def _text(words: str) -> str:
    """A name must neither format the comment nor mention anybody."""
    return MARKUP.sub(r"\\\g<0>", " ".join(printable(words).split())).replace("@", "@\u200b")
