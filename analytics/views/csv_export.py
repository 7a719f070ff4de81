"""A table as a CSV file in which no text can become a formula."""

import csv
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from typing import Any

from django.http import HttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def as_csv(name: str, kind: Any, rows: Sequence[object]) -> HttpResponse:
    response = HttpResponse("\ufeff", content_type="text/csv; charset=utf-8")  # Excel needs the mark
    file_name = "".join(sign if sign.isalnum() or sign in "._-" else "-" for sign in name)[:100]
    response["Content-Disposition"] = str(content_disposition_header(True, f"{file_name}.csv"))
    columns = [it.name for it in fields(kind)]
    csv.writer(response).writerows([columns, *([_cell(getattr(row, it)) for it in columns] for row in rows)])
    return response


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_SIGNS) else value
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat(timespec="seconds")
    if isinstance(value, list):
        return " ".join(value)
    return round(value, 3) if isinstance(value, float) else value
