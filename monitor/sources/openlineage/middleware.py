"""A program that reads the API finds there the events that its user has just sent."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from rest_framework.permissions import SAFE_METHODS

from monitor.accounts.api import bearer_secret
from monitor.accounts.models import Token
from monitor.lib.postgres import fetch_prepared
from monitor.sources.openlineage.folding import fold_pending

HAS_PENDING = """
SELECT 1 FROM monitor_lineagenews WHERE sender = (
    SELECT username FROM auth_user u JOIN accounts_token t ON t.user_id = u.id WHERE is_active AND digest = %s
) LIMIT 1
"""

Responder = Callable[[HttpRequest], HttpResponse]


def read_your_events(get_response: Responder) -> Responder:
    def middleware(request: HttpRequest) -> HttpResponse:
        secret = bearer_secret(request) if request.method in SAFE_METHODS else None
        if secret and fetch_prepared(HAS_PENDING, [Token.digest_of(secret)]):
            fold_pending()
        return get_response(request)

    return middleware
