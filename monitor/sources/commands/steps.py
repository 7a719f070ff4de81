"""A command as an attempt of one task, and the run that it is a step of."""

from datetime import UTC, timedelta
from functools import partial
from typing import Any

from django.db.models import QuerySet

from monitor.documents.merge import merged
from monitor.documents.schema import LONGEST_CAVEAT, Container, RunDocument
from monitor.documents.states import COMPLETED
from monitor.documents.validation import validated
from monitor.documents.values import given
from monitor.lib.wording import listing, plain
from monitor.models import Job, Run, RunLink
from monitor.sources.commands.reports import Report
from monitor.sources.commands.traits import SOURCE_SYSTEM
from monitor.sources.dbt.watched import End
from monitor.store.names import lock_scenarios
from monitor.store.read import load_run
from monitor.store.write import Receipt, store

SAME_RUN_WITHIN = timedelta(minutes=5)


def store_step(job: Job, report: Report, end: End | None, inside: Container | None) -> Receipt:
    lock_scenarios([(job.namespace, job.scenario)], examples=False)
    stored = _run_of(job, report, inside)
    key = (
        stored["key"]
        if stored
        else report.key or f"{job.started_at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}-{job.id[:4]}"
    )
    attempt: dict[str, Any] = {"id": job.id, "started_at": report.started_at}
    if end:
        attempt |= {"finished_at": end.at, "outcome": end.outcome, "message": end.message}
    tasks = {job.task: {"name": job.task, "retryable": False, "attempts": [given(attempt)]}}
    document = {"namespace": job.namespace, "scenario": job.scenario, "key": key}
    if not stored:
        document |= given({"source_system": SOURCE_SYSTEM, "initiator": report.host, "inside": inside})
    document |= _graph(job, stored, tasks, key)
    (receipt,) = store([validated(document)], combine=partial(_over, job.id))
    return receipt


def _run_of(job: Job, report: Report, inside: Container | None) -> RunDocument | None:
    runs = Run.objects.filter(scenario__namespace=job.namespace, scenario__name=job.scenario)
    if job.run_id or report.key:
        run = (runs.filter(id=job.run_id) if job.run_id else runs.filter(key=report.key)).first()
        return load_run(run.id).document if run else None
    earlier = _jobs_of(job).filter(started_at__lte=job.started_at).exclude(run_id=None)
    earlier = earlier.filter(task__in=job.after) if job.after else earlier
    if inside:  # several runs of what is around it may be at work at once
        links = RunLink.objects.filter(field="inside", scenario=inside["scenario"], key=inside.get("key", ""))
        own = links.filter(task=inside.get("task", ""), attempt=inside.get("attempt"))
        nearest = own if earlier.filter(run_id__in=own.values("run_id")).exists() else links
        earlier = earlier.filter(run_id__in=nearest.values("run_id"))
    run_id = earlier.order_by("-started_at").values_list("run_id", flat=True).first()
    stored = load_run(run_id).document if run_id and runs.filter(id=run_id).exists() else None
    return stored if stored and _goes_on(stored, job, inside) else None


def _goes_on(run: RunDocument, job: Job, inside: Container | None) -> bool:
    """Without a key, a step joins the run of what it comes after, or else one that is still at work."""
    own = next((it for it in run["tasks"] if it["name"] == job.task), None)
    if job.after or (inside and inside == run.get("inside")):
        return own is None or own["state"] not in (*COMPLETED, "running")
    is_recent = job.started_at - run.get("finished_at", job.started_at) <= SAME_RUN_WITHIN
    return own is None and is_recent and inside == run.get("inside")


def _graph(job: Job, stored: RunDocument | None, tasks: dict[str, Any], key: str) -> dict[str, Any]:
    """A parent may report later than its child, or never."""
    known = {it["name"]: it["after"] for it in stored["tasks"]} if stored else {}
    runs = Run.objects.filter(scenario__namespace=job.namespace, scenario__name=job.scenario, key=key)
    siblings = Job.objects.filter(run_id__in=runs.values("id")).exclude(after=[]).values_list("task", "after")
    names, missing = {*known, job.task}, set[str]()
    for task, after in [*siblings.distinct(), (job.task, job.after)]:
        if task in names:
            known[task] = [*known.get(task, ()), *(it for it in after if it in names and it != task)]
            tasks.setdefault(task, {"name": task})["after"] = sorted(set(known[task]))
            missing |= set(after) - names
    caveat = (
        f"It comes after {plain(listing(sorted(missing)))}, which did not report to this run."
        if missing
        else ""
    )
    fields = {"tasks": list(tasks.values()), "dependencies_known": len(names) == 1 or any(known.values())}
    is_ours = not stored or stored.get("source_system") == SOURCE_SYSTEM
    return fields | {"caveat": caveat[:LONGEST_CAVEAT]} if is_ours else {"tasks": fields["tasks"]}


def _jobs_of(job: Job) -> QuerySet[Job]:
    return Job.objects.filter(namespace=job.namespace, scenario=job.scenario).exclude(id=job.id)


def _over(job_id: str, stored: RunDocument, incoming: RunDocument) -> RunDocument:
    """A job that was given up as lost may only have been cut off from us."""
    rest = stored.copy()
    rest["tasks"] = [
        it | {"attempts": [one for one in it["attempts"] if one.get("id") != job_id]}
        for it in stored["tasks"]
    ]
    run = merged(rest, incoming)
    run["dependencies_known"] = incoming.get("dependencies_known", run["dependencies_known"])
    return run
