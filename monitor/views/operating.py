"""What the detail panel adds for a task that this console runs."""

from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from monitor.dispatch.actions import RULES, allowed
from monitor.dispatch.leadership import has_leader
from monitor.dispatch.waits import queue_waits_of
from monitor.documents.states import ACTIVE_RUN_STATES
from monitor.models import Action, AppliedScenario, Execution, Output, Task
from monitor.store.audit_log import about_run

MOST_ACTIONS = 10
SHOWN_OUTPUT = 20_000  # characters; the panel is sent again with every change


def operating(task: Task, stuck: bool, attempt_number: int | None) -> dict[str, Any]:
    attempts = task.attempts.order_by("-number")
    attempt = (attempt_number and attempts.filter(number=attempt_number).first()) or attempts.first()
    output = Output.objects.filter(attempt_id=attempt.id).first() if attempt else None
    execution = (
        Execution.objects.filter(task_id=task.id).defer("job", "result").first()
        if task.state == "running"
        else None
    )
    log = Action.objects.filter(about_run(task.run_id)).filter(
        Q(tasks__contains=[task.named_task.name]) | Q(action__in=("cancel_run", "cancel_runs"))
    )
    applied = AppliedScenario.objects.filter(pk=task.run.scenario_id).first()
    return {
        "newer_version": applied and str(applied.version) != task.run.version and applied.version,
        "actions": [(name, RULES[name]) for name in allowed(task.state, stuck, task.run.state) if applied],
        "queue_wait": queue_waits_of([task]).get(task.id),
        "no_leader": task.run.state in ACTIVE_RUN_STATES and not has_leader(),
        "execution": execution,
        "attempt": attempt,
        "output": output and output.text[-SHOWN_OUTPUT:],
        "output_is_cut": output and len(output.text) > SHOWN_OUTPUT,
        "log": log.order_by("-id")[:MOST_ACTIONS],
    }


def output_page(request: HttpRequest, attempt_id: int) -> HttpResponse:
    return HttpResponse(
        get_object_or_404(Output, attempt_id=attempt_id).text, content_type="text/plain; charset=utf-8"
    )
