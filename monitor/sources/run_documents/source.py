"""Run documents: one, a list of them, or one a line."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.lib.refusals import Refusal
from monitor.models import Import, Run
from monitor.sources.base import Reader, SourceType, Way
from monitor.sources.context import JSON_SUFFIXES, Context, Head, InputFile, Reading
from monitor.sources.json_values import read_json
from monitor.sources.stored import StoredRuns


class DocumentReader(Reader):
    suffixes = JSON_SUFFIXES

    def recognises(self, head: Head) -> bool:
        return head.is_json

    def read(self, file: InputFile, context: Context) -> Iterator[Reading]:
        options = context.options
        overrides = options.run_fields() | ({"scenario": options.scenario} if options.scenario else {})
        own_keys = set()
        for where, raw in _documents_with_places(file.read(-1), context.advance):
            if isinstance(raw, dict):
                own_keys.add(str(raw.get("key")) if options.key else None)
                if len(own_keys) > 1:
                    raise Refusal("it holds several runs, so --key cannot name them all")
                raw.update(overrides)
                if options.limit:
                    raw.pop("limit_inferred", None)
                if options.timezone:
                    raw.setdefault("timezone", options.timezone)
            try:
                document = validated(raw, context.stored.zone)
            except Refusal as refusal:
                raise Refusal(f"{where}{refusal}") from None
            yield Reading(document, file)


def read_one_document(data: bytes, stored: StoredRuns) -> RunDocument:
    values = [value for _, value in islice(read_json(data, nulls=False), 2)]
    if len(values) > 1 or isinstance(values[0], list):
        raise Refusal("send one run document here, or a file of many to /api/v1/imports/")
    return validated(values[0], stored.zone)


def _documents_with_places(data: bytes, advance: Callable[[float], None]) -> Iterator[tuple[str, Any]]:
    lines = data.count(b"\n") + 1
    for line, value in read_json(data, nulls=False):
        if not isinstance(value, list):
            advance((line - 1) / lines)
            yield (f"line {line}: " if line > 1 else ""), value
            continue
        for number, raw in enumerate(value):
            advance(number / len(value))
            yield f"document {number + 1}: ", raw


def _way_of_files() -> list[Way]:
    """Of any format."""
    runs = Import.objects.exclude(own_runs=[]).order_by("-id").values_list("own_runs__0", flat=True)[:1]
    return [Way("files", Run.objects.select_related("scenario").filter(id__in=list(runs)).first())]


RUN_DOCUMENTS = SourceType("json", "run documents", DocumentReader(), ways=_way_of_files)
