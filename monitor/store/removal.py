"""Removes runs for good."""

from collections.abc import Collection

from django.db import connection, transaction
from django.db.models import Q, QuerySet

from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.lib.refusals import Refusal, quote
from monitor.models import Action, Execution, Job, NamedTask, Output, Run, RunLink, Scenario
from monitor.store.announcing import announce, queue_removal, wake_dispatcher
from monitor.store.links import write_links
from monitor.store.names import label_scenarios


@transaction.atomic
def remove_runs(runs: QuerySet[Run], with_events: bool = True, pruned: bool = False) -> int:
    """Also removes the scenarios that are left with no run, unless they were applied or an admin set them up.

    A run that is `pruned` for its age still counts for its deliveries. Any other no longer does.
    """
    scenarios = Scenario.objects.filter(id__in=runs.values("scenario_id")).order_by("id")
    scenario_ids = list(scenarios.select_for_update(no_key=True).values_list("id", flat=True))
    run_ids = list(runs.values_list("id", flat=True))
    check_none_is_active(runs.filter(scenario__is_example=False))
    if with_events:
        _forget_events(run_ids)
    queue_removal(run_ids, pruned)
    for model in Execution, Output, Action, Job:
        model.objects.filter(run_id__in=run_ids).delete()
    write_links(
        {it: [] for it in RunLink.objects.filter(run_id__in=run_ids).values_list("run_id", flat=True)}
    )
    # Plain deletes: the ORM would load every row to look for what refers to it.
    with connection.cursor() as cursor:
        cursor.execute(
            "DELETE FROM monitor_attempt USING monitor_task t WHERE task_id = t.id AND t.run_id = ANY(%s)",
            [run_ids],
        )
        cursor.execute("DELETE FROM monitor_task WHERE run_id = ANY(%s)", [run_ids])
        cursor.execute("DELETE FROM monitor_runsummary WHERE run_id = ANY(%s)", [run_ids])
        cursor.execute("DELETE FROM monitor_run WHERE id = ANY(%s)", [run_ids])
    emptied = Scenario.objects.filter(id__in=scenario_ids, runs=None).filter(
        Q(expectation=None, applied=None, owners_set_by_admin=False) | Q(is_example=True)
    )
    NamedTask.objects.filter(scenario__in=emptied).delete()
    emptied.delete()
    label_scenarios([] if pruned else scenario_ids, afresh=True)
    announce(run_ids, scenario_ids)
    wake_dispatcher([], settings=True)
    return len(run_ids)


def remove_named_runs(names: Collection[tuple[str, str, str]]) -> None:
    """By namespace, scenario and key."""
    for namespace, scenario in {it[:2] for it in names}:
        keys = [it[2] for it in names if it[:2] == (namespace, scenario)]
        remove_runs(Run.objects.filter(scenario__namespace=namespace, scenario__name=scenario, key__in=keys))


def check_none_is_active(runs: QuerySet[Run]) -> None:
    if active := runs.filter(dispatched=True, state__in=ACTIVE_RUN_STATES).first():
        raise Refusal(f"the run {quote(str(active))} is still running; cancel it first")


def _forget_events(run_ids: list[int]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "DELETE FROM monitor_lineagefact f USING monitor_run r, monitor_scenario s"
            " WHERE r.id = ANY(%s) AND s.id = r.scenario_id"
            " AND (f.key, f.scenario, f.namespace) = (r.key, s.name, s.namespace)",
            [run_ids],
        )
