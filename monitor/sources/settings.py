"""The settings of a source that we poll, under the same rules for the admin and for `tasker sync`."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from django import forms
from django.contrib.postgres.forms import SimpleArrayField
from django.db import transaction
from django.utils import timezone
from django.utils.text import capfirst

from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.models import Source
from monitor.models.sources import BY_COMMAND
from monitor.sources.credentials import checked_url, credentials_for, origin
from monitor.store.write import hand_over_runs

WHICH_RUNS = {"url", "public_url", "namespace", "options", "since"}


class SettingsForm(forms.ModelForm[Source]):
    """A source's subclass declares a field for each of its `options`, which are lists of names."""

    system: str
    noun: str  # its word for a scenario
    options: Mapping[str, tuple[str, str]]  # each with its option of `tasker sync`, and the help for that
    api_paths: Sequence[str] = ()  # with which someone may end its URL
    needs_credentials = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.id is None:
            self.instance.system = self.instance.kind = self.system
            self.initial["credentials"] = self.system.upper()
        self.initial |= self.instance.options

    @classmethod
    def checked_url(cls, text: str) -> str:
        url = checked_url(text, f"{cls.system.capitalize()}'s URL", f"https://{cls.system}.example.com")
        return reduce(str.removesuffix, cls.api_paths, url)

    @classmethod
    def check_environment(cls, source: Source) -> None:
        credentials = credentials_for(source.url, source.credentials)
        if cls.needs_credentials and not credentials.are_given:
            raise Refusal(credentials.how_to_give)

    @staticmethod
    def describe(options: Mapping[str, list[str]]) -> str:
        names = [it for option, its in options.items() if option != "tags" for it in its]
        return ", ".join([*names, *(f"tag {tag}" for tag in options.get("tags", ()))])

    @classmethod
    def of_command(cls, url: str, options: dict[str, list[str]], **fields: Any) -> Source:
        """The same command finds the same source again, and so goes on from its last poll."""
        url, options = cls.checked_url(url), {name: sorted(set(its)) for name, its in options.items()}
        name = url.partition("://")[2] + (f" ({choice})" if (choice := cls.describe(options)) else "")
        name = (name if fields["namespace"] == "default" else f"{fields['namespace']}: {name}")[:250]
        named = {"kind": BY_COMMAND, "name": name}
        source = Source.objects.filter(**named).first() or Source(**named, system=cls.system)
        if source.system != cls.system:
            raise Refusal(f"this URL is that of the {source.system.capitalize()} that is read already")
        # Runs that are stored cost nothing but their line in a list, so the history is always gone through.
        vars(source).update(
            fields, url=url, options=options, active=False, history_until=None, history_read=False
        )
        own = forms.fields_for_model(Source, ["url", "namespace"]) | cls.declared_fields
        for field, value in {"url": url, "namespace": source.namespace, **options}.items():
            try:
                own[field].clean(value)
            except forms.ValidationError as error:
                raise Refusal(f"{field}: {' '.join(error.messages)}") from None
        for check in _check_credentials, _check_namespace, cls.check_environment:
            check(source)
        source.save()
        return source

    def clean_url(self) -> str:
        return self._cleaned_url("url")

    def clean_public_url(self) -> str:
        return self.cleaned_data["public_url"] and self._cleaned_url("public_url")

    def clean(self) -> None:
        data, others = self.cleaned_data, Source.objects.filter(kind=self.system).exclude(id=self.instance.id)
        if others.filter(name=data.get("name")).exists():
            self.add_error("name", "Another source has this name.")
        if data.get("poll_seconds") == 0:
            self.add_error("poll_seconds", "Ensure this value is greater than or equal to 1.")
        if self.errors:
            return
        self.instance.options = {name: data[name] for name in self.options}
        fields = {name: value for name, value in data.items() if name not in self.options}
        source = Source(id=self.instance.id, system=self.system, kind=self.system, **fields)
        for field, check in ("credentials", _check_credentials), ("namespace", _check_namespace):
            try:
                check(source)
            except Refusal as refusal:
                self.add_error(field, capfirst(f"{refusal}."))
        if source.poll_seconds >= 60 * source.silent_minutes:
            self.add_error("silent_minutes", "It would be stale between two polls.")

    def _cleaned_url(self, field: str) -> str:
        try:
            return self.checked_url(self.cleaned_data[field])
        except Refusal as refusal:
            self.data = {**dict(self.data.items()), field: ""}  # it may hold a password
            raise forms.ValidationError(capfirst(f"{refusal}.")) from None


def names_field(
    label: str, help_text: str = "Separated by commas; * stands for anything. Empty means all."
) -> Any:
    return SimpleArrayField(forms.CharField(max_length=250), label=label, required=False, help_text=help_text)


def help_texts(title: str, url: str) -> dict[str, str]:
    prefix = title.upper()
    return {
        "url": f"Of {url}, such as https://{title.lower()}.example.com.",
        "credentials": f"With {prefix}, the server reads {prefix}_USERNAME and {prefix}_PASSWORD, or"
        f" {prefix}_TOKEN, from its environment. Give each {title} its own, such as {prefix}_TEST.",
        "since": f"Empty reads every run that {title} has.",
    }


def matches(patterns: Sequence[str], *names: str) -> bool:
    """No pattern means all."""
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


@transaction.atomic
def save(source: Source, changed: set[str]) -> None:
    """Leaves alone what the follower writes, unless there are now other runs to read."""
    for before in Source.objects.filter(id=source.id):
        if (before.link, before.namespace) != (source.link, source.namespace):
            give_up_runs(before)
    source.changed_at = timezone.now()
    source.save(update_fields=[*changed, "changed_at"] if source.id else None)
    if changed & WHICH_RUNS:
        source.unread.all().delete()
        Source.objects.filter(id=source.id).update(history_until=None, history_read=False)
    publish(Topic.SOURCES)


def give_up_runs(source: Source) -> None:
    """Without a peer to take them, the next follower reads them again, and so corrects their links."""
    hand_over_runs(source, source.peers().exclude(id=source.id).first() if source.url else None)


def _check_credentials(source: Source) -> None:
    """One server's credentials must not go to another because a field was left at its default."""
    usual = source.system.upper()
    if not re.fullmatch(rf"{usual}(_[A-Z0-9]+)*", source.credentials):
        raise Refusal(f"the credentials' prefix should be {usual}, or such as {usual}_TEST")
    others = Source.objects.filter(kind=source.kind, credentials=source.credentials).exclude(id=source.id)
    for other in () if source.kind == BY_COMMAND else others:
        if origin(other.url) != origin(source.url):
            raise Refusal(
                f"{source.credentials}_* are the credentials of the source {other.name}, on another server;"
                f" give this one its own, such as {usual}_TEST"
            )


def _check_namespace(source: Source) -> None:
    """Scheduled runs have the same ids in every installation, so two would overwrite each other."""
    for other in Source.objects.filter(kind=source.system, namespace=source.namespace).exclude(id=source.id):
        if other.link != source.link and other.url != source.url:
            raise Refusal(
                f"the source {other.name} fills the namespace {source.namespace} from {other.url};"
                " use that URL, or another namespace"
            )
