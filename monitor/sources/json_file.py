"""Run documents: one, a list of them, or one a line."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from monitor.documents.schema import RunDocument
from monitor.documents.validation import validated
from monitor.documents.values import given
from monitor.lib.refusals import Refusal, quote
from monitor.sources.context import Context, InputFile, Reading, Stored

NOT_SPACE = re.compile(r"\S")


def read_documents(file: InputFile, context: Context) -> Iterator[Reading]:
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


def read_one_document(data: bytes, stored: Stored) -> RunDocument:
    values = [value for _, value in islice(read_json(data, nulls=False), 2)]
    if len(values) > 1 or isinstance(values[0], list):
        raise Refusal("send one run document here, or a file of many to /api/v1/imports/")
    return validated(values[0], stored.zone)


def read_json(data: bytes, nulls: bool = True) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line on which it starts. Without `nulls`, a null is left out."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(f"line {line}: JSON has to be saved as UTF-8, and this is not") from None
    decoder = json.JSONDecoder(object_hook=None if nulls or "null" not in text else _without_nulls)
    line, counted, position = 1, 0, 0
    if not NOT_SPACE.search(text):
        raise Refusal("it is empty")
    while found := NOT_SPACE.search(text, position):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            near = quote(text[error.pos : error.pos + 30]) if error.pos < len(text) else "the end"
            cause = error.msg.removesuffix(" at").lower()
            raise Refusal(f"line {error.lineno}: not valid JSON: {cause} at {near}") from None
        except (RecursionError, ValueError):
            raise Refusal(f"line {line}: the JSON nests too deeply, or holds too long a number") from None
        yield line, value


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


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return given(fields) if None in fields.values() else fields
