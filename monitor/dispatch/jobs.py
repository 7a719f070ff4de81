"""Makes a ready task's next attempt into something that an executor can run."""

import hashlib
import secrets

from django.conf import settings

from monitor.dispatch.queue import Ready
from monitor.dispatch.running.job import MARKER, Job


def job_of(ready: Ready) -> Job:
    run = ready.run
    file, task = run.plan.file, run.plan.tasks[ready.name]
    variables = {
        "TASKER_NAMESPACE": file.namespace,
        "TASKER_SCENARIO": file.scenario,
        "TASKER_RUN": run.key,
        "TASKER_RUN_ID": str(run.id),
        "TASKER_DATE": run.date.isoformat(),
        "TASKER_ITERATION": run.iteration,
        "TASKER_TASK": task.name,
        "TASKER_TRY": str(ready.tries + 1),
        # Several installations may share a machine.
        MARKER: hashlib.sha256(
            f"{settings.SECRET_KEY} {run.planned_at} {ready.task_id}".encode()
        ).hexdigest()[:24],
    }
    url_env = file.connections[task.connection].url_env if task.connection else None
    return Job(
        secrets.token_hex(12),
        run.plan.folder,
        variables,
        task.timeout_seconds,
        task.shell,
        task.python,
        task.sql,
        url_env,
    )
