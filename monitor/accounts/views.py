from typing import cast
from zoneinfo import available_timezones

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache

from monitor.accounts.models import Profile, Token
from monitor.accounts.roles import may_operate, role_of


def zone_choices() -> list[tuple[str, str]]:
    return [(zone, zone) for zone in sorted(available_timezones() - {"localtime", "Factory"})]


class ZoneForm(forms.Form):
    timezone = forms.ChoiceField(choices=zone_choices, label="Show times in")


class NewTokenForm(forms.Form):
    name = forms.CharField(max_length=100, label="What it is for")


class NewOperatorTokenForm(NewTokenForm):
    scenario = forms.CharField(max_length=250, required=False, label="Only report to the scenario")
    namespace = forms.CharField(
        max_length=250,
        required=False,
        label="In the namespace",
        widget=forms.TextInput({"placeholder": "default"}),
    )


class RevokeForm(forms.Form):
    revoke = forms.IntegerField()


@never_cache
def tokens(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    form = NewOperatorTokenForm if may_operate(user) else NewTokenForm
    new, revoking = form(request.POST if "name" in request.POST else None), RevokeForm(request.POST)
    if revoking.is_valid() and user.tokens.filter(id=revoking.cleaned_data["revoke"]).delete()[0]:
        messages.success(request, "The token is revoked.")
        return redirect("tokens")
    if new.is_valid() and user.tokens.filter(name=new.cleaned_data["name"]).exists():  # as on a reload
        new.add_error("name", "You have a token of this name. Revoke it, or choose another.")
    # Shown in this reply alone: a redirect would have to keep it in the session.
    secret = Token.issue(user, **new.cleaned_data) if new.is_valid() else None
    context = {"form": form() if secret else new, "secret": secret, "role": role_of(user)}
    return render(request, "accounts/tokens.html", context | {"tokens": user.tokens.order_by("-id")})


def preferences(request: HttpRequest) -> HttpResponse:
    user = cast(User, request.user)
    zone = ZoneForm(
        request.POST if "timezone" in request.POST else None,
        initial={"timezone": timezone.get_current_timezone_name()},
    )
    password = PasswordChangeForm(user, request.POST if "old_password" in request.POST else None)
    password.fields["old_password"].widget.attrs.pop("autofocus")
    if zone.is_valid():
        Profile.objects.update_or_create(user=user, defaults=zone.cleaned_data)
        messages.success(request, f"Times are now shown in {zone.cleaned_data['timezone']}.")
    elif password.is_valid():
        update_session_auth_hash(request, password.save())
        messages.success(request, "Your password is changed.")
    else:
        return render(
            request, "accounts/preferences.html", {"zone": zone, "password": password, "role": role_of(user)}
        )
    back = request.GET.get("next", "")
    return redirect(
        back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else "preferences"
    )
