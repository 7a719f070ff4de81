"""The Import page: a preview, the import itself, and the imports so far."""

import re
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import HttpResponseClientRedirect

from monitor.accounts.roles import may_operate
from monitor.accounts.views import zone_choices
from monitor.importing import removing
from monitor.importing.forms import OptionsForm, uploaded_files
from monitor.importing.importer import Importer
from monitor.importing.progress import under_way
from monitor.importing.report import Conflict, Report
from monitor.lib.refusals import MAX_REQUEST_BYTES, Refusal
from monitor.lib.urls import ids
from monitor.lib.wording import count
from monitor.models import Action, Import
from monitor.sources.context import IGNORE, Options
from monitor.sources.csv.columns import ROLES
from monitor.views.scope import MOST_CHOSEN_RUNS

MOST_NOTES, MOST_LISTED = 10, 10
TICKET = re.compile(r"[0-9a-f]{1,16}")
# Refusals name the command line's options, which are fields and lists here.
ON_THE_PAGE = {
    r"Say what it is with --column.*": "Choose what it is above its column.",
    r"pass --column scenario=(.*?)\. If": r"choose “Scenario” above \1. If",
    r"Say which with --column.*": "Choose which above its column.",
    r"name it with --scenario": "enter its name in the Scenario field.",
    r"name it(, or 'duration',)? with --column.*": "choose it above its column.",
    r"pass --day-first or --month-first": "choose “Day first” or “Month first”",
    r"--timezone": "“Time zone”",
    r"--key\b": "“Run key”",
    r"--scenario": "“Scenario”",
    r"`(\w+)`": r"“\1”",
}


@require_http_methods(["GET", "HEAD", "POST"])
def import_page(request: HttpRequest) -> HttpResponse:
    if not may_operate(request.user):
        raise PermissionDenied("Importing needs the operator or admin role.")
    if request.method == "POST":
        return _take_files(request)
    before = ids(request.GET, "before")
    imports = list(
        Import.objects.filter(**{"id__lt": before[0]} if before else {}).order_by("-id")[: MOST_LISTED + 1]
    )
    context = {
        "form": OptionsForm(),
        "zones": zone_choices(),
        "most_bytes": MAX_REQUEST_BYTES,
        "most_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
        "imports": [(it, removing.runs_of(it).count()) for it in imports[:MOST_LISTED]],
        "has_older": len(imports) > MOST_LISTED,
        "removals": Action.objects.filter(
            scenario=None, action__in=(removing.REMOVED, removing.REPLACED)
        ).order_by("-id")[:MOST_LISTED],
    }
    return render(request, "monitor/import.html", context)


@require_safe
def import_progress(request: HttpRequest) -> HttpResponse:
    now = under_way()
    is_ours = now and now.ticket == request.GET.get("ticket")
    return JsonResponse({"ours": is_ours, "percent": now.percent, "tasks": now.tasks} if now else {})


def _take_files(request: HttpRequest) -> HttpResponse:
    form, report, problem = OptionsForm(request.POST), Report(), ""
    try:
        files, dependencies = uploaded_files(request.FILES)
        ticket = TICKET.fullmatch(request.POST.get("ticket", ""))
        importer = Importer(
            files, _with_choices(form.options(dependencies), request.POST), ticket[0] if ticket else ""
        )
        report = importer.report
        if form.cleaned_data["dry_run"]:
            importer.preview()
        elif importer.store(request.user.get_username()).runs:
            return _show_runs(request, report)
    except Conflict:
        pass  # something has been stored since the preview, which this one shows
    except Refusal as refusal:
        problem = _in_the_pages_words(str(refusal))
    context: dict[str, Any] = {
        "report": report,
        "problem": problem,
        "is_preview": "dry_run" in request.POST,
        "notes": [
            (it.file, _in_the_pages_words(it.text))
            for it in report.notes
            if not it.text.startswith("columns: ")
        ],
        "tables": list({it.signature: it for it in reversed(report.tables)}.values())[::-1],
        "roles": ROLES,
        "conflicts": request.POST.get("conflicts", ""),
    }
    return render(request, "monitor/import_preview.html", context, status=400 if problem else 200)


def _with_choices(options: Options, fields: QueryDict) -> Options:
    roles = {name.removeprefix("roles-"): its for name, its in fields.lists() if name.startswith("roles-")}
    if not {it for its in roles.values() for it in its} <= {*ROLES, IGNORE, ""}:
        raise Refusal("a column was given a meaning that is not in the list")
    chosen = fields.get("conflicts")
    conflicts = "replace" if chosen == "replace" else "add" if chosen == "add" else options.conflicts
    return replace(options, roles=roles, conflicts=conflicts)


def _in_the_pages_words(text: str) -> str:
    for option, field in ON_THE_PAGE.items():
        text = re.sub(option, field, text)
    return text


def _show_runs(request: HttpRequest, report: Report) -> HttpResponse:
    remarks = [f"{it.file}: passed over: {it.text}" for it in report.passed_over]
    if len(remarks) > MOST_NOTES:
        remarks[MOST_NOTES:] = [f"and {count(len(remarks) - MOST_NOTES, 'more file')}"]
    messages.success(request, "\n".join([f"Imported {report.summary}.", *remarks]))
    address = _address_of(report)
    return HttpResponseClientRedirect(address) if "HX-Request" in request.headers else redirect(address)


def _address_of(report: Report) -> str:
    if len(report.runs) == 1:
        return reverse(settings.RUN_PAGE, args=[report.runs[0].id])
    chosen = "&".join(f"run={run.id}" for run in report.runs[-MOST_CHOSEN_RUNS:])
    return f"{reverse('monitor')}?{f'imported={report.id}&run=all' if report.id else chosen}"
