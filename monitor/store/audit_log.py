from collections.abc import Sequence

from monitor.lib.topics import Topic, publish
from monitor.models import Action


def record(
    who: str,
    action: str,
    text: str,
    scenario_id: int | None = None,
    run_id: int | None = None,
    tasks: Sequence[str] = (),
    reason: str = "",
) -> Action:
    publish(Topic.SCENARIOS)
    return Action.objects.create(
        who=who,
        action=action,
        text=text,
        scenario_id=scenario_id,
        run_id=run_id,
        tasks=list(tasks),
        reason=reason,
    )
