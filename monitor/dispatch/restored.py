"""A restored copy runs and sends nothing until an admin resumes it, since the original may still be at work.

The log says which came last. It is the one table in which a restore can note itself before it has migrated.
"""

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from monitor.dispatch.executors import END, own_spool
from monitor.documents.states import End
from monitor.lib.composed import composed_once
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Action, Execution
from monitor.store import audit_log

RESTORE, RESUME = "restore", "resume_restored"


def is_paused() -> bool:
    return _last_action() == [(RESTORE,)]


@composed_once
def _last_action() -> QuerySet[Action, tuple[str]]:
    actions = Action.objects.filter(scenario=None, action__in=(RESTORE, RESUME))
    return actions.order_by("-id").values_list("action")[:1]


@transaction.atomic
def resume(who: str, reason: str = "") -> Action:
    if not is_paused():
        raise Refusal("this installation is not paused; only a restored copy is")
    # The folders of other installations are theirs to follow, and to clear away.
    begun = Execution.objects.filter(result__isnull=True).exclude(host="")
    for execution in begun.exclude(spool=str(own_spool("dispatcher"))):
        message = "It was running when the backup was made, so its end is unknown."
        end = End(execution.token, "lost", timezone.now(), message=message)
        execution.spool, execution.host, execution.result = "", "nobody", END.dump_python(end, mode="json")
        execution.save()
    publish(Topic.EVERYTHING)
    return audit_log.record(who, RESUME, "resumed the restored copy", reason=reason)


def paused_context(request: HttpRequest) -> dict[str, object]:
    return {"restored_copy_is_paused": is_paused}
