"""Brings runs up to date with their jobs' reports, and gives up the jobs that have fallen silent."""

import json
import logging
import time
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import OperationalError, transaction
from django.db.models.functions import Length, Now
from psycopg.errors import LockNotAvailable
from pydantic import ValidationError

from monitor.documents.merge import recomputed
from monitor.documents.schema import Container
from monitor.documents.values import clean_message
from monitor.lib.locks import REPORT_FOLDER_LOCK, REPORTS_LOCK, take_turn
from monitor.lib.postgres import fetch
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Attempt, Job, Run, Scenario
from monitor.services.pool import write_in_pool
from monitor.services.service import OUTAGES, Service
from monitor.sources.commands.reports import Report, read_report, take
from monitor.sources.commands.steps import store_step
from monitor.sources.context import Context, Options
from monitor.sources.dbt.artifacts import Manifest
from monitor.sources.dbt.destination import destination
from monitor.sources.dbt.document import whole_reading_of
from monitor.sources.dbt.watched import Account, End, watched_invocation
from monitor.sources.stored import StoredRuns
from monitor.store.removal import remove_named_runs
from monitor.store.write import keep_alive, store

LOST_AFTER = timedelta(minutes=3)  # a wrapper reports every 30 s
SILENT = "Its machine has sent nothing for 3 minutes: it is down or cut off, or `tasker exec` was killed."
ALIVE_EVERY, UNUSED_AFTER = timedelta(minutes=10), timedelta(days=30)
CHECK_SECONDS, SWEEP_SECONDS, COLLECT_SECONDS = 5, 15, 0.25
JOBS_AT_ONCE, LARGE = 200, 50_000  # characters of a manifest

logger = logging.getLogger(__name__)


class ReportCollector(Service):
    """Takes the reports that `tasker exec` leaves on this machine."""

    name = "report collector"

    def step(self) -> float:
        collect()
        return COLLECT_SECONDS


class ReportFolder(Service):
    name, lock, topics, least_rest = "report folder", REPORT_FOLDER_LOCK, (Topic.REPORTS,), 0.1
    _listening_since = _sweep_at = 0.0

    def step(self) -> float:
        self._listening_since = self._listening_since or time.monotonic()
        if time.monotonic() >= self._sweep_at:
            # After an outage of ours, every job looks silent until it has had time to report again.
            sweep(time.monotonic() - self._listening_since >= LOST_AFTER.total_seconds())
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
        sizes = Job.objects.filter(is_pending=True).values_list(Length("manifest"), flat=True)[:JOBS_AT_ONCE]
        if not sizes:
            return CHECK_SECONDS
        if max(sizes) > LARGE:
            write_in_pool(fold_pending)
        else:
            fold_pending()
        return 0

    def close(self) -> None:
        self._listening_since = self._sweep_at = 0.0


def collect() -> None:
    for path in sorted(Path(settings.TASKER_HOME, "reports").glob("*.json")):
        try:
            take(read_report(path.read_bytes()))
        except FileNotFoundError:  # a later one has taken its place
            continue
        except (Refusal, PermissionError) as refusal:
            logger.warning("The report %s is dropped: %s", path, refusal)
        path.unlink(missing_ok=True)


def collect_and_fold() -> None:
    """For a command, where no server may be running."""
    collect()
    while fold_pending() == JOBS_AT_ONCE:
        pass


def sweep(may_give_up: bool) -> None:
    open_jobs = Job.objects.filter(is_open=True).exclude(way="ping")
    if may_give_up:
        open_jobs.filter(heard_at__lt=Now() - LOST_AFTER).update(is_open=False, is_pending=True)
    alive = open_jobs.filter(heard_at__gte=Now() - LOST_AFTER).values("run_id")
    keep_alive(Run.objects.filter(id__in=alive, heard_at__lt=Now() - ALIVE_EVERY))
    Job.objects.filter(run_id=None, heard_at__lt=Now() - UNUSED_AFTER).delete()


def fold_pending() -> int:
    """In order of start, as a step may join the run of the one before. Gives how many it has done."""
    pending = Job.objects.filter(is_pending=True).order_by("started_at")
    held_up, done = set(), 0
    for job_id, *scenario in pending.values_list("id", "namespace", "scenario")[:JOBS_AT_ONCE]:
        try:
            if tuple(scenario) not in held_up:
                _fold_in_turn(job_id)
                done += 1
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
            held_up |= {tuple(scenario)} if scenario[1] else set()  # by a long import
    return done


@transaction.atomic
def _fold_in_turn(job_id: str) -> None:
    take_turn(REPORTS_LOCK)
    fetch(str, "SELECT set_config('lock_timeout', '250ms', true)")
    if (job := Job.objects.filter(id=job_id, is_pending=True).first()) is None:
        return
    try:
        with transaction.atomic():
            fold(job)
    except OUTAGES:
        raise
    except Exception as error:
        if not isinstance(error, Refusal | ValidationError):
            logger.exception("Cannot store the job %s", job.id)
        Job.objects.filter(id=job.id).update(error=clean_message(str(error)))
        Job.objects.filter(id=job.id, number=job.number).update(is_pending=False)
        publish(Topic.SOURCES)


def fold(job: Job) -> int | None:
    """In a transaction. Gives the id of its run."""
    fields = {"number": job.number, "at": job.reported_at, "output": job.output}
    report = Report.model_validate(json.loads(job.report) | fields)
    end = report.end() or (None if job.is_open else End(max(job.reported_at, job.started_at), "lost", SILENT))
    run_id: int | None
    if report.dbt is None:
        run_id, attempt = store_step(job, report, end, _container(report)).id, job.id
    else:
        run_id, attempt = _store_invocation(job, report, end)
    Job.objects.filter(id=job.id).update(run_id=run_id or job.run_id, attempt=attempt, error="")
    spent = {"report": "", "manifest": ""} if report.finished_at else {}
    Job.objects.filter(id=job.id, number=job.number, is_open=job.is_open).update(is_pending=False, **spent)
    if run_id and not job.run_id:
        publish(Topic.SOURCES)
    return run_id


def _store_invocation(job: Job, report: Report, end: End | None) -> tuple[int | None, str]:
    options = Options(scenario=report.scenario, namespace=report.namespace, key=report.key)
    context, account = Context(options, StoredRuns()), Account.model_validate(report.dbt)
    manifest = Manifest.model_validate(json.loads(job.manifest)) if job.manifest else None
    process = job.id, job.started_at, job.reported_at
    if not (invocation := watched_invocation(account, manifest, process, end, _container(report), context)):
        return None, ""
    home = Run.objects.filter(id=job.run_id).select_related("scenario").first() if job.run_id else None
    reading = whole_reading_of(invocation, destination(invocation, context, home), context, job)
    (receipt,) = store([reading.document], combine=recomputed)
    remove_named_runs([it for it in reading.supersedes if not report.is_scoped or it[1] == report.scenario])
    return receipt.id, invocation.id


def _container(report: Report) -> Container | None:
    if report.outer_job:
        outer = Job.objects.filter(id=report.outer_job).values("run_id")
        tries = Attempt.objects.filter(task__run_id__in=outer, source_id=report.outer_job)
        if (it := tries.select_related("task__run__scenario", "task__named_task").first()) is None:
            return None
        run = it.task.run
        found: Container = {"scenario": run.scenario.name, "key": run.key, "task": it.task.named_task.name}
        found["attempt"], namespace = it.number, run.scenario.namespace
    elif report.inside:
        found = report.inside.copy()
        # Airflow does not know which of our namespaces follows it.
        known = list(Scenario.objects.filter(name=found["scenario"]).values_list("namespace", flat=True)[:2])
        namespace = found.pop("namespace", known[0] if len(known) == 1 else report.namespace)
    else:
        return None
    if (namespace, found["scenario"]) == (report.namespace, report.scenario):
        return None  # a step of that run, or at least no run inside it
    return found if namespace == report.namespace else found | {"namespace": namespace}
