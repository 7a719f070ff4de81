"""Who may use the REST API."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.utils import timezone
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, get_authorization_header
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from monitor.following.folding import catch_up_for
from tasker_site.accounts.models import Token
from tasker_site.accounts.roles import may_operate

USE_NOTED_EVERY = timedelta(minutes=10)


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        scheme, _, secret = get_authorization_header(request).partition(b" ")
        if scheme.lower() != b"bearer":
            return None
        tokens = Token.objects.filter(digest=Token.digest_of(secret.strip()), user__is_active=True)
        token = tokens.select_related("user__profile").first()
        if token is None:
            raise AuthenticationFailed("This token is unknown or revoked. `tasker token USER` makes one.")
        if token.last_used_at is None or timezone.now() - token.last_used_at > USE_NOTED_EVERY:
            Token.objects.filter(id=token.id).update(last_used_at=timezone.now())
        if request.method in SAFE_METHODS:
            catch_up_for(token.user.get_username())
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class ViewersReadOperatorsWrite(BasePermission):
    message = "This needs the operator or admin role."

    def has_permission(self, request: Request, view: Any) -> bool:
        return request.user.is_authenticated and (request.method in SAFE_METHODS or may_operate(request.user))
