"""A run from any producer's events: the jobs under one parent, joined by the datasets between them."""

from collections import Counter, defaultdict
from typing import Any

from monitor.documents.defaults import BEFORE_ALL
from monitor.documents.schema import AttemptDocument
from monitor.refusals import check_size
from monitor.sources.airflow.naming import labels
from monitor.sources.openlineage.attempts import attempt_of, began
from monitor.sources.openlineage.facts import Group, Heard, JobKey

SOURCE_SYSTEM = "openlineage"


def run_of_jobs(group: Group, heard: list[Heard]) -> dict[str, Any] | None:
    """`heard` includes the parent's own events. None if nothing in them has run."""
    own = [it for it in heard if it.run_id == group.key]
    if any(it.fact.role != "job" for it in own):
        return None  # steps within a task of Airflow's, which that task already shows
    jobs = _jobs([it for it in heard if it.run_id != group.key]) or _jobs(own)
    if not jobs:
        return None
    order = sorted(jobs, key=lambda job: (*_span(jobs[job][0]), job))
    parents, known = _parents(order, heard)
    names = _names(order)
    document: dict[str, Any] = {
        **group._asdict(),
        "source_system": SOURCE_SYSTEM,
        "dependencies_known": known,
    }
    document["tasks"] = [
        {
            "name": names[job],
            "label": job[1].removeprefix(f"{group.scenario}.") or job[1],
            "after": [names[parent] for parent in parents[job]],
            "attempts": jobs[job],
            "retry_limit": len(jobs[job]),
        }
        for job in order
    ]
    return document | _of_parent(own, heard)


def _jobs(heard: list[Heard]) -> dict[JobKey, list[AttemptDocument]]:
    by_run = defaultdict(list)
    for it in heard:
        by_run[it.run_id].append(it)
    jobs = defaultdict(list)
    for run_id, events in by_run.items():
        if began(attempt := attempt_of(run_id, events)):
            # Spark renames a job once it knows what that writes.
            jobs[max(events, key=lambda it: (it.last_at, it.fact.job)).fact.job].append(attempt)
    return {job: sorted(its, key=lambda it: (*_span(it), it["id"])) for job, its in jobs.items()}


def _span(attempt: AttemptDocument) -> tuple[Any, ...]:
    return began(attempt), "finished_at" not in attempt, attempt.get("finished_at", BEFORE_ALL)


def _parents(order: list[JobKey], heard: list[Heard]) -> tuple[dict[JobKey, list[JobKey]], bool]:
    """A job that began later wrote nothing that this one read, so there is never a cycle."""
    place = {job: at for at, job in enumerate(order)}
    declared: defaultdict[JobKey, set[JobKey]] = defaultdict(set)
    reads: defaultdict[JobKey, set[str]] = defaultdict(set)
    writers: defaultdict[str, set[JobKey]] = defaultdict(set)
    for fact in (it.fact for it in heard if it.fact.job in place):
        declared[fact.job].update(fact.upstream)
        reads[fact.job].update(fact.inputs)
        for child in fact.downstream:
            declared[child].add(fact.job)
        for dataset in fact.outputs:
            writers[dataset].add(fact.job)
    parents, edges = {}, 0
    for job in order:
        found = declared[job] & place.keys() or set().union(*(writers.get(it, ()) for it in reads[job]))
        parents[job] = sorted((it for it in found if place[it] < place[job]), key=place.__getitem__)
        check_size(len(order), edges := edges + len(parents[job]))
    return parents, len(order) == 1 or bool(edges or writers)


def _names(jobs: list[JobKey]) -> dict[JobKey, str]:
    uses = Counter(name for _, name in jobs)
    return {job: job[1] if uses[job[1]] == 1 else "/".join(job)[-500:] for job in jobs}


def _of_parent(own: list[Heard], heard: list[Heard]) -> dict[str, Any]:
    """Without the parent's events, the run's state follows its tasks."""
    fields: dict[str, Any] = labels(
        (name for it in own for name in it.fact.owners), (name for it in own for name in it.fact.tags)
    )
    # It is the start of the data's interval, and so the processing date, not when the run was due.
    if nominal := min((it.fact.planned_at for it in own or heard if it.fact.planned_at), default=None):
        fields["date"] = nominal.date()
    attempt = attempt_of("", own)
    if began(attempt):
        fields["state"] = attempt.get("outcome", "running")
    return fields | {key: value for key, value in attempt.items() if key in ("started_at", "finished_at")}
