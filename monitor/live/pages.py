"""What makes a view live: one URL for the page and for its content, which viewers may share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.cache import patch_cache_control, patch_vary_headers
from django.views.decorators.http import require_safe

from monitor.accounts.roles import role_of
from monitor.lib.postgres import fetch

AS_OF = "Tasker-As-Of"  # on a refresh, the moment that the reply must reach; on the reply, the one it does
AUDIENCE = "Tasker-Audience"  # the same for all users to whom the page looks the same

View = Callable[..., HttpResponse]


def live_page(view: View) -> View:
    """Its template extends `live.html`. Of the user, its content may use only the zone and the role."""

    @require_safe
    @wraps(view)
    def page(request: HttpRequest, **address: Any) -> HttpResponse:
        audience = f"{timezone.get_current_timezone_name()} {role_of(cast(User, request.user))}"
        if request.method == "HEAD" and is_refresh(request):
            return HttpResponse(headers={AUDIENCE: audience})
        (as_of,) = fetch(float, "SELECT date_part('epoch', clock_timestamp())")
        vars(request).update(as_of=as_of, audience=audience)
        response = view(request, **address)
        if is_refresh(request):
            response[AS_OF], response[AUDIENCE] = str(as_of), audience
        patch_vary_headers(response, ["HX-Request"])
        patch_cache_control(response, private=True, no_cache=True)
        return response

    return page


def is_refresh(request: HttpRequest) -> bool:
    """The page is on the screen already, and asks for its content alone: no user's name, no CSRF token."""
    return AS_OF in request.headers and "HX-Request" in request.headers
