from typing import Any

from django.contrib.auth.backends import ModelBackend, RemoteUserBackend
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest

from monitor.accounts import throttle
from monitor.lib.composed import composed_once


@composed_once
def _active_user(user_id: int) -> QuerySet[User]:
    """With the profile, since every page needs its role and time zone."""
    return User.objects.select_related("profile").filter(id=user_id, is_active=True)


class ProfileBackend(ModelBackend):
    def authenticate(
        self, request: HttpRequest | None, username: str | None = None, password: str | None = None, **_: Any
    ) -> User | None:
        if username is None:
            return None
        tries = throttle.admit(username, request.META.get("REMOTE_ADDR", "") if request else "")
        if user := super().authenticate(request, username, password):
            tries.delete()
        return user

    def get_user(self, user_id: int) -> User | None:
        return next(iter(_active_user(user_id)), None)


class ProxyBackend(RemoteUserBackend, ProfileBackend):  # type: ignore[misc]
    """A user whom the proxy names for the first time becomes a viewer, with no password."""

    def configure_user(self, request: HttpRequest | None, user: User, created: bool = True) -> User:  # type: ignore[override]
        if created:
            user.set_unusable_password()
            user.save()
        return user
