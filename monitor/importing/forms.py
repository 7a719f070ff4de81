"""The options of an import, checked in one way for the command line, the page and the API."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.utils.datastructures import MultiValueDict

from monitor.documents.values import valid_zone
from monitor.lib.refusals import Refusal, quote
from monitor.sources.context import InputFile, Options
from monitor.sources.csv.columns import parse_mapping
from monitor.sources.registry import READERS


class LinesWidget(forms.Textarea):
    """Takes a field that is sent several times as its lines."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> str:
        return "\n".join(data.getlist(name) if isinstance(data, MultiValueDict) else data.get(name) or [])


class OptionsForm(forms.Form):
    format = forms.ChoiceField(
        choices=[("", "Detect it"), *zip(READERS, READERS, strict=True)], required=False
    )
    scenario = forms.CharField(max_length=250, required=False)
    namespace = forms.CharField(max_length=250, required=False)
    key = forms.CharField(max_length=250, required=False)
    limit = forms.IntegerField(min_value=1, max_value=1_000_000_000, required=False)
    timezone = forms.CharField(required=False)
    column = forms.CharField(widget=LinesWidget, required=False)
    day_first = forms.BooleanField(required=False)
    month_first = forms.BooleanField(required=False)
    replace = forms.BooleanField(required=False)
    add = forms.BooleanField(required=False)
    dry_run = forms.BooleanField(required=False)

    def clean_timezone(self) -> str:
        zone: str = self.cleaned_data["timezone"]
        try:
            return zone and valid_zone(zone)
        except ValueError as error:
            raise forms.ValidationError(f"{quote(zone)} {error}") from None

    def options(self, dependencies: InputFile | None) -> Options:
        if not self.is_valid():
            raise Refusal(
                "; ".join(f"{name}: {' '.join(map(str, errors))}" for name, errors in self.errors.items())
            )
        data = self.cleaned_data
        if data["day_first"] and data["month_first"]:
            raise Refusal("choose day first or month first, not both")
        if data["replace"] and data["add"]:
            raise Refusal("choose --replace or --add, not both")
        columns, ignored = parse_mapping([line for line in data["column"].splitlines() if line.strip()])
        plain = "format", "scenario", "namespace", "key", "limit", "timezone"
        given: dict[str, Any] = {name: data[name] or None for name in plain}
        return Options(
            **given,
            columns=columns,
            ignored=ignored,
            conflicts="replace" if data["replace"] else "add" if data["add"] else "refuse",
            day_first=True if data["day_first"] else False if data["month_first"] else None,
            dependencies=dependencies,
        )


def uploaded_files(
    files: "MultiValueDict[str, UploadedFile[bytes]]",
) -> tuple[list[InputFile], InputFile | None]:
    """The files to import, whatever their fields are called, and the one sent as `dependencies`."""
    uploads = [_input(file) for name, sent in files.lists() if name != "dependencies" for file in sent]
    if not uploads:
        raise Refusal("no file was sent")
    dependencies = files.get("dependencies")
    return uploads, _input(dependencies) if dependencies else None


def _input(file: "UploadedFile[bytes]") -> InputFile:
    def read(size: int) -> bytes:
        file.seek(0)
        return bytes(file.read(size))

    return InputFile(file.name or "upload", read)
