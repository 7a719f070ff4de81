"""Whose tasks the Monitor lists."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from django.db.models import Q
from django.http import QueryDict

from monitor.filters import words_in
from monitor.lib.postgres import Ids
from monitor.lib.urls import ids
from monitor.models import NamedTask, Run
from monitor.store.current import current_run_ids
from monitor.store.teams import Team

MOST_CHOSEN_RUNS, FEW_NAMES = 50, 500


@dataclass(frozen=True, slots=True)
class Scope:
    kind: Literal["latest", "chosen", "listed", "current", "search"]
    runs: list[Run]  # for a wide one, only those that are marked in the list of runs
    chosen_ids: list[int]
    wide: Q | None = None

    @property
    def is_wide(self) -> bool:
        return self.wide is not None

    @property
    def condition(self) -> Q:
        """On tasks."""
        return Ids(it.id for it in self.runs).of("run_id") if self.wide is None else self.wide

    def with_run(self, run: Run) -> "Scope":
        """In place of its scenario's latest, so that a link to a task keeps showing that task."""
        return replace(self, runs=[run, *(it for it in self.runs if it.scenario_id != run.scenario_id)])


def scope_of(query: QueryDict, listing: dict[str, Any]) -> Scope:
    listed: list[Run] = listing["runs"].items
    if query.get("run") == "all":
        return Scope("listed", listed, [it.id for it in listed])
    if query.get("run") == "current":
        current = current_run_ids(Team.of(query).scenario_ids)
        return Scope("current", [it for it in listed if it.id in current], [], current.of("run_id"))
    if chosen_ids := ids(query, "run")[:MOST_CHOSEN_RUNS]:
        chosen = Run.objects.filter(id__in=chosen_ids).select_related("scenario").order_by("-listed_at")
        return Scope("chosen", list(chosen), chosen_ids)
    if query.get("q", "").strip() or query.get("name"):
        matching = Q(run__in=listing["matching_runs"].values("id")) if listing["run_filters"] else Q()
        named = NamedTask.objects.filter(words_in(query.get("q", ""), "name", "label"))
        # A few names as values, so that the planner starts from them and not from the latest runs.
        few = Ids(named.values_list("id", flat=True)[:FEW_NAMES])
        return Scope(
            "search", listed, [], matching & few.of("named_task_id") if len(few) < FEW_NAMES else matching
        )
    latest = {run.scenario_id: run for run in sorted(listed, key=lambda run: (run.listed_at, run.id))}
    return Scope("latest", list(latest.values()), [])
