from collections.abc import Sequence

from django.db.models import Q

from monitor.lib.topics import Topic, publish
from monitor.models import Action, Run


def record(
    who: str,
    action: str,
    text: str,
    scenario_id: int | None = None,
    run_id: int | None = None,
    tasks: Sequence[str] = (),
    reason: str = "",
    run_ids: Sequence[int] = (),
) -> Action:
    publish(Topic.SCENARIOS)
    return Action.objects.create(
        who=who,
        action=action,
        text=text,
        scenario_id=scenario_id,
        run_id=run_id,
        run_ids=list(run_ids),
        tasks=list(tasks),
        reason=reason,
    )


def about_run(run_id: int) -> Q:
    """A condition on actions. The scenario keeps the search for those on several runs short."""
    scenario = Run.objects.filter(id=run_id).values_list("scenario_id", flat=True).first()
    return Q(run_id=run_id) | Q(scenario_id=scenario or 0, run_ids__contains=[run_id] if scenario else [])
