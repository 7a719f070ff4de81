"""Reads JSON as people save it: one value, or one a line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from monitor.documents.values import given
from monitor.lib.refusals import Refusal, quote

NOT_SPACE = re.compile(r"\S")


def _or_none(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


OR_NONE = WrapValidator(_or_none)  # for a field that is not worth refusing the rest for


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


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return given(fields) if None in fields.values() else fields


class Reply(BaseModel):
    """Of a scheduler. Most installations follow only one, so each is compiled when it is first used."""

    model_config = ConfigDict(frozen=True, defer_build=True)
