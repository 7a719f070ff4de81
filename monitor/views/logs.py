from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from monitor.accounts.roles import may_operate
from monitor.lib.refusals import Refusal
from monitor.models import Attempt
from monitor.sources.logs import LONGEST_LOG
from monitor.sources.reading_logs import log_of

ATTEMPTS = Attempt.objects.select_related("task__run__scenario", "task__named_task")


@never_cache
@require_safe
def log_page(request: HttpRequest, attempt_id: int) -> HttpResponse:
    """As plain text, or for the panel, which asks for it apart from its page."""
    if not may_operate(request.user):
        raise PermissionDenied
    attempt, is_for_panel = get_object_or_404(ATTEMPTS, id=attempt_id), "HX-Request" in request.headers
    try:
        log = log_of(attempt)
    except Refusal as refusal:
        if is_for_panel:
            return render(request, "monitor/log.html", {"attempt": attempt, "refusal": str(refusal)})
        return HttpResponse(str(refusal), content_type="text/plain; charset=utf-8", status=404)
    if not is_for_panel:
        return HttpResponse("\n".join(log.lines), content_type="text/plain; charset=utf-8")
    at = len(log.lines) if log.error_at is None else log.error_at
    before, error, after = (
        "\n".join(it) for it in (log.lines[:at], log.lines[at : at + 1], log.lines[at + 1 :])
    )
    context = {"attempt": attempt, "log": log, "before": before, "error": error, "after": after}
    return render(request, "monitor/log.html", context | {"longest": LONGEST_LOG})
