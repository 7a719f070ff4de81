"""A viewer reads; an operator also imports and acts on runs; an admin is any superuser."""

import secrets
from itertools import count
from typing import Literal, get_args

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import AnonymousUser, User
from django.db import transaction
from django.http import HttpRequest

from monitor.accounts.models import Profile
from monitor.lib.locks import FIRST_ADMIN_LOCK, take_turn

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)


def role_of(user: User) -> Role:
    if user.is_superuser:
        return "admin"
    return "operator" if hasattr(user, "profile") and user.profile.is_operator else "viewer"


def may_operate(user: User | AnonymousUser) -> bool:
    return isinstance(user, User) and role_of(user) != "viewer"


def set_role(user: User, role: Role) -> None:
    user.is_superuser = user.is_staff = role == "admin"
    user.save()
    user.profile, _ = Profile.objects.update_or_create(
        user=user, defaults={"is_operator": role == "operator"}
    )


def role_context(request: HttpRequest) -> dict[str, bool]:
    user = getattr(request, "user", AnonymousUser())
    return {"may_operate": may_operate(user), "is_admin": user.is_superuser}


@transaction.atomic
def ensure_admin() -> tuple[str, str] | None:
    """While no admin can sign in, create one. Returns its name and password."""
    take_turn(FIRST_ADMIN_LOCK)
    admins = User.objects.filter(is_superuser=True, is_active=True)
    if admins.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exclude(password="").exists():
        return None
    # An existing account is never promoted or revived: someone may hold a token for it.
    names = (f"admin{number if number > 1 else ''}" for number in count(1))
    name = next(name for name in names if not User.objects.filter(username=name).exists())
    password = secrets.token_hex(10)
    User.objects.create_superuser(name, password=password)
    return name, password
