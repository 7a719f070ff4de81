"""What every request and reply passes through, and the replies when something goes wrong."""

import logging
import sys
from collections.abc import Callable
from urllib.parse import unquote

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views import defaults

# Plotly and Swagger UI set styles inline, and Plotly draws its downloads through data and blob images.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; object-src 'none';"
    " base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
NO_DATABASE = "The database is not answering. Try again in a moment."


def guard(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        # Our own pages and the API say which parameter has it; Django's admin would pass it to the database.
        if request.path.startswith("/admin/") and "\x00" in unquote(request.get_full_path()):
            response = _plain(request, "A URL cannot hold a NUL character.", 400)
        else:
            response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        return response

    return middleware


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/api/"):
        return _plain(request, "There is no such URL; /api/docs/ lists them.", 404)
    return defaults.page_not_found(request, exception)


def outdated_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Signing in, as in another tab, outdates the forms that were open."""
    if request.path not in (reverse("login"), reverse("admin:login")) or "token" not in reason:
        return render(request, "outdated_form.html", {"reason": reason}, status=403)
    onward = request.POST.get("next", "")
    is_ours = onward.startswith("/") and url_has_allowed_host_and_scheme(onward, None)
    return HttpResponseRedirect(onward if is_ours else reverse("home"))


def server_error(request: HttpRequest) -> HttpResponse:
    if not _is_outage(sys.exception()):
        return defaults.server_error(request)
    response = _plain(request, NO_DATABASE, 503)
    response["Retry-After"] = "2"
    return response


def without_outage_tracebacks(record: logging.LogRecord) -> bool:
    """While the database is away, every request would print the same page of them."""
    if record.exc_info and _is_outage(record.exc_info[1]):
        record.exc_info = None
    return True


def _is_outage(error: BaseException | None) -> bool:
    state = getattr(error and error.__cause__, "sqlstate", None) or "08"
    return isinstance(error, OperationalError | InterfaceError) and state.startswith(("08", "57P", "53300"))


def _plain(request: HttpRequest, detail: str, status: int) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": detail}, status=status)
    return HttpResponse(detail, content_type="text/plain; charset=utf-8", status=status)
