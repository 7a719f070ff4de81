from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware, RemoteUserMiddleware
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

LONGEST_NAME = 150


class ProxySignInMiddleware(RemoteUserMiddleware):
    """Believes the proxy's header only beside the proxy's secret."""

    header = "tasker.proxy_user"  # no client can set this key

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not settings.TASKER_PROXY_USER_HEADER:
            raise MiddlewareNotUsed
        super().__init__(get_response)

    def process_request(self, request: HttpRequest) -> None:
        name = request.headers.get(settings.TASKER_PROXY_USER_HEADER, "")
        secret = request.headers.get("Tasker-Proxy-Secret", "")
        if constant_time_compare(secret, settings.TASKER_PROXY_SECRET) and 0 < len(name) <= LONGEST_NAME:
            request.META[self.header] = name.encode("latin-1").decode(errors="backslashreplace")[
                :LONGEST_NAME
            ]
        super().process_request(request)


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> Any:
        htmx = HtmxDetails(request)
        if not htmx:
            return super().handle_no_permission(request, view_func)
        # A plain redirect would put the sign-in page inside the fragment that was asked for.
        back = urlencode({"next": htmx.current_url_abs_path or "/"})
        return HttpResponseClientRedirect(f"{reverse('login')}?{back}")


def user_timezone(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/api/"):
            zone = "UTC"
        else:
            zone = request.user.profile.timezone if hasattr(request.user, "profile") else ""
        with timezone.override(zone or None):
            return get_response(request)

    return middleware


def lasting_sign_in(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """A sign-in lasts from its last day of use, so that a wall display stays signed in."""

    def middleware(request: HttpRequest) -> HttpResponse:
        today = timezone.now().date().isoformat()
        if "_auth_user_id" in request.session and request.session.get("used_on") != today:
            request.session["used_on"] = today
        return get_response(request)

    return middleware
