"""A person removes runs, singly or all those of an import. The log keeps who did, and why."""

from django.db import transaction
from django.db.models import QuerySet

from monitor.lib.refusals import Refusal
from monitor.lib.wording import count, listing, plain
from monitor.models import Action, Import, Run
from monitor.store import audit_log
from monitor.store.removal import remove_runs

REMOVED, REPLACED = "remove", "replace"  # in the log


def runs_of(its_import: Import) -> QuerySet[Run]:
    """Those that it made and that are still there, unless a later import has replaced them."""
    later = Import.objects.filter(id__gt=its_import.id, own_runs__overlap=its_import.own_runs)
    replaced = {run for runs in later.values_list("own_runs", flat=True) for run in runs}
    return Run.objects.filter(id__in=set(its_import.own_runs) - replaced)


@transaction.atomic
def remove_run(run: Run, who: str, reason: str = "") -> Action:
    Action.objects.filter(run_id=run.id).update(run_id=None)  # what people did to it stays in the log
    remove_runs(Run.objects.filter(id=run.id))
    return audit_log.record(who, REMOVED, f"removed the run {run}", reason=reason)


@transaction.atomic
def remove_import(its_import: Import, who: str, reason: str = "") -> Action:
    if not (removed := remove_runs(runs_of(its_import))):
        raise Refusal(f"{its_import} has no run left that it made or replaced")
    text = f"removed the {count(removed, 'run')} of {its_import} ({plain(listing(its_import.files))})"
    return audit_log.record(who, REMOVED, text, reason=reason)
