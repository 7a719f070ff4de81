"""Who gets alerts. A URL holds a secret, so it is never shown again."""

from fnmatch import fnmatchcase
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils import timezone

from analytics.alerts import sending
from analytics.models import Receiver
from analytics.models.alerts import KINDS
from monitor.lib.console_url import link
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Scenario
from monitor.store.teams import team_choices

EXAMPLES = (
    "An Apprise URL. Mail: <code>mailtos://USER:PASSWORD@smtp.example.org?from=tasker@example.org&amp;"
    "to=team@example.org</code>. Slack or Teams: the webhook's own <code>https://</code> URL."
    " Any other webhook: <code>jsons://HOST/PATH</code>. Once saved, leave it empty to keep it."
)
FOLLOWING = (
    "It gets the alerts of a scenario that matches any of these. With all three empty, it gets every alert,"
    " including those that are about no scenario."
)


class ReceiverForm(forms.ModelForm[Receiver]):
    url = forms.CharField(
        label="URL",
        max_length=2000,
        help_text=EXAMPLES,
        widget=forms.TextInput({"size": 90, "autocomplete": "off", "spellcheck": "false"}),
    )
    kinds = forms.MultipleChoiceField(
        choices=KINDS.items(),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none selected, it gets every kind.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["url"], self.fields["url"].required = "", not self.instance.url

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"] or self.instance.url
        try:
            sending.service(url)
        except Refusal as refusal:
            raise forms.ValidationError(str(refusal)) from None
        return url


@admin.register(Receiver)
class ReceiverAdmin(admin.ModelAdmin[Receiver]):
    form = ReceiverForm
    fieldsets = (
        (None, {"fields": ("name", "url", "active", "kinds")}),
        ("Whose alerts it gets", {"fields": ("scenarios", "owners", "tags"), "description": FOLLOWING}),
    )
    list_display = ("name", "service", "active", "sent_at", "failures", "error")
    actions = ("send_test",)

    def service(self, receiver: Receiver) -> str:
        try:
            return str(sending.service(receiver.url)[0].service_name)
        except Refusal:
            return "Unknown to this version of Apprise"

    @admin.action(description="Send a test")
    def send_test(self, request: HttpRequest, receivers: QuerySet[Receiver] | list[Receiver]) -> None:
        body = f"{request.user} sent this to see that alerts arrive.\n{link(reverse('alerts'))}"
        for receiver in receivers:
            try:
                sending.send(receiver.url, "A test from Tasker Console", body)
            except Refusal as refusal:
                Receiver.objects.filter(id=receiver.id).update(failures=F("failures") + 1, error=str(refusal))
                messages.error(request, f"{receiver} did not take the test: {refusal}")
            else:
                Receiver.objects.filter(id=receiver.id).update(failures=0, error="", due_at=timezone.now())
                messages.success(request, f"{receiver} took the test.")

    def save_model(self, request: HttpRequest, obj: Receiver, form: Any, change: bool) -> None:
        obj.due_at = timezone.now()
        obj.save()
        publish(Topic.ALERTS)
        names = [name for it in Scenario.objects.all() for name in (it.name, it.full_name)]
        for pattern in obj.scenarios:
            if not any(fnmatchcase(name, pattern) for name in names):
                messages.warning(request, f"No scenario matches {pattern} yet. Capitals count.")
        known = team_choices()
        for kind, followed in ("owner", obj.owners), ("tag", obj.tags):
            for name in sorted(set(followed) - set(known[kind])):
                messages.warning(request, f"No scenario has the {kind} {name} yet. Capitals count.")

    def response_add(self, request: HttpRequest, obj: Receiver, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._tested(request, obj) or super().response_add(request, obj, *args, **kwargs)

    def response_change(self, request: HttpRequest, obj: Receiver) -> HttpResponse:
        return self._tested(request, obj) or super().response_change(request, obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would list every notification."""
        return [str(receiver) for receiver in objs], {}, set(), []

    def _tested(self, request: HttpRequest, receiver: Receiver) -> HttpResponse | None:
        if "_test" not in request.POST:
            return None
        self.send_test(request, [receiver])
        return HttpResponseRedirect(reverse("admin:analytics_receiver_change", args=[receiver.id]))
