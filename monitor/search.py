"""One search for scenarios, runs, tasks and error messages. Every word must match, in any case."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Case, Count, Exists, Max, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Length
from django.utils import timezone

from monitor.documents.run_names import run_name
from monitor.documents.states import FAILURES
from monitor.filters import MOST_WORDS, words_in
from monitor.lib.postgres import Ids
from monitor.lib.wording import count, without_colours
from monitor.models import Attempt, NamedTask, Run, Scenario, Task
from monitor.models.runs import NEWEST_FIRST
from monitor.store.teams import Team

MOST_FAILURES = 50_000  # the latest are searched, since no index finds a part of a message
MOST_RUN_WORDS = 12  # each takes a query
LONGEST_EXCERPT, EXCERPT_LEAD = 160, 40
SCENARIO_FIELDS = "name", "namespace", "owners", "tags"


@dataclass(frozen=True, slots=True)
class Hit:
    title: str
    namespace: str
    scenario: str
    detail: str
    state: str | None
    at: datetime | None
    page: str


@dataclass(frozen=True, slots=True)
class Found:
    kind: str
    results: list[Hit]
    has_more: bool
    complete: bool  # if not, only the latest failures were searched


def search(words: str, team: Team, kind: str, skip: int, most: int) -> Found:
    words = " ".join(words.replace("\x00", "␀").split())
    hits = KINDS[kind](words, team, slice(skip, skip + most + 1)) if words else []
    return Found(kind, hits[:most], len(hits) > most, kind != "errors" or _oldest_failure() is None)


def scenarios_like(words: str, team: Team) -> QuerySet[Scenario]:
    """The name as it was typed comes first, then the shortest. `NAMESPACE:NAME` counts as two words."""
    named = words.replace("\x00", "␀").strip()
    if not named:
        return team.scenarios.order_by("name", "namespace")
    rank = Case(When(name__iexact=named, then=0), When(words_in(named, "name"), then=1), default=2)
    found = team.scenarios.filter(words_in(named.replace(":", " "), *SCENARIO_FIELDS))
    return found.order_by(rank, Length("name"), "name", "namespace")


def _scenarios(words: str, team: Team, part: slice) -> list[Hit]:
    return [
        _hit(it.name, it, ", ".join(it.owners), None, None, it.get_absolute_url())
        for it in scenarios_like(words, team)[part]
    ]


def _runs(words: str, team: Team, part: slice) -> list[Hit]:
    """By its id, its date, the beginning of its key, or its scenario with any part of its key."""
    each = [_run_word(it) for it in words.replace("/", " ").split(maxsplit=MOST_RUN_WORDS) or [words]]
    anchored = reduce(or_, (anchor for anchor, _ in each), Q(key__startswith=words))
    matching = Q(key__startswith=words) | Q(*(anchor | loose for anchor, loose in each))
    runs = Run.objects.filter(team.having(), anchored, matching).select_related("scenario").defer("details")
    zone, numbered = timezone.get_current_timezone(), _numbered(words)
    found = [*runs.filter(numbered), *runs.exclude(numbered).order_by(*NEWEST_FIRST)[: part.stop]]
    return [
        _hit(
            run_name(it.key, it.started_at, zone),
            it.scenario,
            "",
            state,
            it.started_at,
            it.get_absolute_url(),
        )
        for it in found[part]
        for state in ["stale" if it.stale else it.state]
    ]


def _numbered(word: str) -> Q:
    return Q(id__in=[int(word)] if word.isdecimal() and len(word) < 16 else [])


def _run_word(word: str) -> tuple[Q, Q]:
    """What an index can find, and what it cannot."""
    anchor = Q(key__startswith=word) | _numbered(word)
    if named := Ids(
        Scenario.objects.filter(words_in(word.replace(":", " "), "name", "namespace")).values_list(
            "id", flat=True
        )
    ):
        anchor |= named.of("scenario_id")
    with suppress(ValueError, OverflowError):
        midnight = datetime.combine(day := date.fromisoformat(word), time(), timezone.get_current_timezone())
        anchor |= Q(date=day) | Q(listed_at__gte=midnight, listed_at__lt=midnight + timedelta(days=1))
    return anchor, Q(key__icontains=word)


def _tasks(words: str, team: Team, part: slice) -> list[Hit]:
    """Each once, in the latest run that has it. A word may also name its scenario."""
    own = reduce(or_, (words_in(it, "name", "label") for it in words.split()[:MOST_WORDS]))
    stored = NamedTask.objects.filter(Exists(Task.objects.filter(named_task=OuterRef("id"))))
    named = stored.filter(
        team.having(),
        own,
        words_in(words.replace(":", " "), "name", "label", "scenario__name", "scenario__namespace"),
    )
    exact = Case(When(Q(name__iexact=words) | Q(label__iexact=words), then=0), default=1)
    latest = Task.objects.filter(named_task=OuterRef("id")).order_by("-run__listed_at", "-run_id")
    shown = list(named.order_by(exact, Length("name"), "name", "id").values_list("id", flat=True)[part])
    newest = NamedTask.objects.filter(id__in=shown).values_list(Subquery(latest.values("id")[:1]), flat=True)
    tasks = {it.named_task_id: it for it in _loaded(list(newest))}
    return [
        _hit(str(it), it.run.scenario, "", state, it.started_at, it.get_absolute_url())
        for it in filter(None, map(tasks.get, shown))
        for state in ["blocked" if it.blocked else it.state]
    ]


def _errors(words: str, team: Team, part: slice) -> list[Hit]:
    """One for each task, with its latest failure that matches. A word may also name its task or scenario."""
    failures = Attempt.objects.filter(outcome__in=FAILURES, id__gt=_oldest_failure() or 0)
    own = reduce(or_, (words_in(it, "message") for it in words.split()[:MOST_WORDS]))
    scenario = "task__named_task__scenario"
    fields = "message", "task__named_task__name", f"{scenario}__name", f"{scenario}__namespace"
    each = words_in(words.replace(":", " "), *fields)
    failures = failures.filter(own, each if " " in words else Q(), team.having("task__run__scenario_id"))
    groups = failures.values_list("task__named_task_id").annotate(
        times=Count("*"), at=Max("task__run__listed_at")
    )
    counts = {
        named_id: (times, at) for named_id, times, at in groups.order_by("-at", "task__named_task_id")[part]
    }
    shown = failures.filter(
        task__named_task_id__in=counts, task__run__listed_at__in=[it[1] for it in counts.values()]
    )
    shown = shown.order_by("task__named_task_id", "-task__run__listed_at", "-id").distinct(
        "task__named_task_id"
    )
    latest = {
        it.task.named_task_id: it for it in shown.select_related("task__named_task", "task__run__scenario")
    }
    return [
        _hit(
            _excerpt(it.message or "", words),
            it.task.run.scenario,
            f"{it.task}, {count(counts[it.task.named_task_id][0], 'time')}",
            it.outcome,
            it.finished_at,
            f"{it.task.get_absolute_url()}&attempt={it.number}",
        )
        for it in filter(None, map(latest.get, counts))
    ]


def _oldest_failure() -> int | None:
    """The id of the latest one that is not searched."""
    failures = Attempt.objects.filter(outcome__in=FAILURES).order_by("-id").values_list("id", flat=True)
    return failures[MOST_FAILURES:].first()


def _loaded(task_ids: list[Any]) -> QuerySet[Task]:
    return Task.objects.filter(id__in=task_ids).select_related("named_task", "run__scenario")


def _excerpt(message: str, words: str) -> str:
    line = " ".join(without_colours(message).split())
    first = next((at for it in words.lower().split() if (at := line.lower().find(it)) >= 0), 0)
    start = max(min(first - EXCERPT_LEAD, len(line) - LONGEST_EXCERPT), 0)
    return (
        "…" * bool(start)
        + line[start : start + LONGEST_EXCERPT]
        + "…" * (len(line) > start + LONGEST_EXCERPT)
    )


def _hit(
    title: str, scenario: Scenario, detail: str, state: str | None, at: datetime | None, page: str
) -> Hit:
    return Hit(title, scenario.namespace, scenario.name, detail, state, at, page)


KINDS: dict[str, Callable[[str, Team, slice], list[Hit]]] = {
    "scenarios": _scenarios,
    "tasks": _tasks,
    "runs": _runs,
    "errors": _errors,
}
