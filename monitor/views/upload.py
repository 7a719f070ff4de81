import re

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from monitor.refusals import MAX_REQUEST_BYTES, Refusal
from monitor.sources.forms import OptionsForm, uploaded_files
from monitor.sources.importing import Report, import_files
from monitor.views.listing import MOST_CHOSEN_RUNS
from monitor.wording import count
from tasker_site.accounts.roles import may_operate
from tasker_site.accounts.views import zone_choices

MOST_NOTES = 10
OPTION = re.compile(r"(?<= )--(column|day-first|month-first|timezone|key)\b")


@require_http_methods(["GET", "HEAD", "POST"])
def upload(request: HttpRequest) -> HttpResponse:
    if not may_operate(request.user):
        raise PermissionDenied("Importing needs the operator or admin role.")
    form = OptionsForm(request.POST if request.method == "POST" else None)
    problems = []
    if form.is_bound:
        try:
            files, dependencies = uploaded_files(request.FILES)
            report = import_files(files, form.options(dependencies))
        except Refusal as refusal:
            problems = [OPTION.sub(_as_field, str(refusal))]
        else:
            if report.runs:
                return _show(request, report)
            problems = [f"{passed.file}: passed over: {passed.text}" for passed in report.passed_over]
    context = {
        "form": form,
        "problems": problems,
        "zones": zone_choices(),
        "most_bytes": MAX_REQUEST_BYTES,
        "most_files": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
    }
    if "HX-Request" in request.headers:  # only the message is replaced, so the chosen files stay
        return render(request, "monitor/upload_problems.html", context)
    return render(request, "monitor/upload.html", context, status=400 if problems else 200)


def _as_field(option: re.Match[str]) -> str:
    """Refusals name the command line's options, which are fields here."""
    names = {"column": "CSV columns", "timezone": "Time zone", "key": "Run key"}
    return f"“{names.get(option[1], option[1].replace('-', ' ').capitalize())}”"


def _show(request: HttpRequest, report: Report) -> HttpResponse:
    remarks = [f"{it.file}: passed over: {it.text}" for it in report.passed_over]
    remarks += [f"{note.file}: {note.text}" for note in report.notes]
    if len(remarks) > MOST_NOTES:
        remarks[MOST_NOTES:] = [f"and {count(len(remarks) - MOST_NOTES, 'more note')}"]
    messages.success(request, "\n".join([f"Imported {count(len(report.runs), 'run')}.", *remarks]))
    if len(report.runs) == 1:
        address = reverse("run", args=[report.runs[0].id])
    else:
        address = (
            reverse("monitor") + "?" + "&".join(f"run={run.id}" for run in report.runs[-MOST_CHOSEN_RUNS:])
        )
    return HttpResponseClientRedirect(address) if "HX-Request" in request.headers else redirect(address)
