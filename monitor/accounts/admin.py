from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminUserCreationForm, UserChangeForm
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

from monitor.accounts.models import Token
from monitor.accounts.roles import ROLES, role_of, set_role

admin.site.unregister([Group, User])


def role_field() -> forms.ChoiceField:
    return forms.ChoiceField(
        choices=[(role, role.capitalize()) for role in ROLES],
        help_text="A viewer reads. An operator also imports. An admin also uses this admin.",
    )


class NewUserForm(AdminUserCreationForm[User]):
    role = role_field()


class UserForm(UserChangeForm[User]):
    role = role_field()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["role"] = role_of(self.instance)

    def clean(self) -> dict[str, Any]:
        given, admins = self.cleaned_data, User.objects.filter(is_superuser=True, is_active=True)
        stays = given.get("role", "admin") == "admin" and given.get("is_active")
        if not stays and list(admins[:2]) == [self.instance]:
            raise forms.ValidationError("This is the only admin. Make someone else an admin first.")
        return super().clean() or given


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin[User]):
    form, add_form = UserForm, NewUserForm
    list_display = ("username", "role", "email", "is_active", "last_login")
    list_filter = ("is_active",)
    list_select_related = ("profile",)
    fieldsets = (
        (None, {"fields": ("username", "password", "role", "is_active")}),
        ("Person", {"fields": ("first_name", "last_name", "email")}),
    )
    add_fieldsets = ((None, {"fields": ("username", "role", "usable_password", "password1", "password2")}),)

    def role(self, user: User) -> str:
        return role_of(user)

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        """Nobody deletes themselves, so an admin is always left."""
        return obj != request.user and super().has_delete_permission(request, obj)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        set_role(obj, form.cleaned_data["role"])


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin[Token]):
    """Deleting a token revokes it. Users make their own, or `tasker token` does: one is shown only once."""

    list_display = ("__str__", "name", "user", "scenario", "created_at", "last_used_at")
    list_select_related = ("user",)
    readonly_fields = ("user", "prefix", "namespace", "scenario", "created_at", "last_used_at")
    search_fields = ("user__username", "prefix")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
