"""What makes a view live: one address for the page and its content, and one rendering for all viewers."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, cast

from django.contrib.auth.models import User
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.cache import patch_cache_control, patch_vary_headers
from django.views.decorators.http import require_safe

from monitor.functions.calling import fetch
from monitor.sharing import shared
from tasker_site.accounts.roles import role_of

AS_OF = "Tasker-As-Of"  # on a refresh: the reply must hold every change up to then
AUDIENCE = "Tasker-Audience"  # on its reply: the same for all users to whom the page looks the same
SHARED_SECONDS = 5

View = Callable[..., HttpResponse]


class _Rendering(NamedTuple):
    as_of: float
    status: int
    content: bytes


def live_page(view: View) -> View:
    """Its template extends `live.html`. Of the user, its content may use only the zone and the role."""

    def render(request: HttpRequest, **address: Any) -> _Rendering:
        (as_of,) = fetch(float, "SELECT date_part('epoch', clock_timestamp())")
        request.as_of = as_of  # type: ignore[attr-defined]
        response = view(request, **address)
        return _Rendering(as_of, response.status_code, response.content)

    @require_safe
    @wraps(view)
    def page(request: HttpRequest, **address: Any) -> HttpResponse:
        headers = {}
        if (wanted := _wanted_as_of(request)) is None:
            rendering = render(request, **address)
        else:
            audience = f"{timezone.get_current_timezone_name()} {role_of(cast(User, request.user))}"
            if not connection.in_atomic_block:
                connection.close()  # those who wait for one rendering must not use up the pool
            rendering = shared(
                ("page", request.get_full_path(), audience),
                lambda: render(request, **address),
                SHARED_SECONDS,
                size=lambda it: len(it.content) // 1000,
                usable=lambda it: it.as_of >= wanted,
            )
            headers = {AS_OF: str(rendering.as_of), AUDIENCE: audience}
        response = HttpResponse(rendering.content, status=rendering.status, headers=headers)
        patch_vary_headers(response, ["HX-Request"])
        patch_cache_control(response, private=True, no_cache=True)
        return response

    return page


def is_refresh(request: HttpRequest) -> bool:
    """Nobody is looking at an empty screen meanwhile, so this request may take its time."""
    return _wanted_as_of(request) is not None


def _wanted_as_of(request: HttpRequest) -> float | None:
    # A whole page holds its user's name and CSRF token, and is never shared.
    try:
        return float(request.headers[AS_OF]) if "HX-Request" in request.headers else None
    except (KeyError, ValueError):
        return None
