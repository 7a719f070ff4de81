"""Who may use the REST API."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, get_authorization_header
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from monitor.accounts.models import Profile, Token
from monitor.accounts.roles import may_operate
from monitor.lib.postgres import fetch_prepared

USE_NOTED_EVERY = timedelta(minutes=10)
# By hand, because the ORM would take longer to write this than an event takes to store.
OWNER = """
SELECT t.id, t.last_used_at, u.id, u.username, u.is_superuser, p.is_operator, t.namespace, t.scenario
FROM accounts_token t
JOIN auth_user u ON u.id = t.user_id AND u.is_active LEFT JOIN accounts_profile p ON p.user_id = u.id
WHERE t.digest = %s
"""


def bearer_secret(request: Any) -> bytes | None:
    scheme, _, secret = get_authorization_header(request).partition(b" ")
    return secret.strip() if scheme.lower() == b"bearer" else None


class Scope(NamedTuple):
    """Of a token that can only report the jobs of one scenario."""

    namespace: str
    scenario: str


class BearerAuthentication(BaseAuthentication):
    takes_scopes = False

    def authenticate(self, request: Request) -> tuple[User, Scope | None] | None:
        if (secret := bearer_secret(request)) is None:
            return None
        found = fetch_prepared(OWNER, [Token.digest_of(secret)])
        if not found:
            raise AuthenticationFailed("This token is unknown or revoked. `tasker token USER` makes one.")
        token_id, last_used_at, user_id, username, is_admin, is_operator, namespace, scenario = found[0]
        if scenario and not self.takes_scopes:
            raise PermissionDenied("This token can only report the jobs of its scenario.")
        if last_used_at is None or timezone.now() - last_used_at > USE_NOTED_EVERY:
            Token.objects.filter(id=token_id).update(last_used_at=timezone.now())
        user = User(id=user_id, username=username, is_superuser=is_admin)
        user.profile = Profile(is_operator=bool(is_operator))
        return user, Scope(namespace, scenario) if scenario else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ReporterAuthentication(BearerAuthentication):
    """Its views have to keep to the scope in `request.auth`."""

    takes_scopes = True


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ReporterScheme(BearerScheme):  # type: ignore[no-untyped-call]
    target_class = ReporterAuthentication
    name = "reporting-token"


class ViewersReadOperatorsWrite(BasePermission):
    message = "This needs the operator or admin role."

    def has_permission(self, request: Request, view: Any) -> bool:
        return request.user.is_authenticated and (request.method in SAFE_METHODS or may_operate(request.user))


def check_is_admin(request: Request) -> None:
    if not request.user.is_superuser:
        raise PermissionDenied("This needs the admin role.")


def check_may_operate(request: Request) -> None:
    if not may_operate(request.user):
        raise PermissionDenied(ViewersReadOperatorsWrite.message)
