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

from tasker_site.accounts.models import Profile
from tasker_site.accounts.roles import role_of


def zone_choices() -> list[tuple[str, str]]:
    return [(zone, zone) for zone in sorted(available_timezones() - {"localtime", "Factory"})]


class ZoneForm(forms.Form):
    timezone = forms.ChoiceField(choices=zone_choices, label="Show times in")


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
