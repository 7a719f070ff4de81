"""OpenAPI schemas for what is typed with pydantic rather than with a serializer."""

from functools import cached_property
from typing import Any

from drf_spectacular.utils import OpenApiExample, OpenApiResponse
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode
from typing_extensions import TypedDict

from monitor.documents.schema import RunDocument
from monitor.importing.report import ImportedRun, Remark
from monitor.sources.context import TablePreview


class ImportReport(TypedDict):
    id: int | None
    runs: list[ImportedRun]
    tables: list[TablePreview]
    notes: list[Remark]
    passed_over: list[Remark]


class Refused(TypedDict):
    detail: str


def schema_of(annotation: Any, mode: JsonSchemaMode = "serialization") -> dict[str, Any]:
    """With its references written out, since they would point outside the OpenAPI document."""
    schema = TypeAdapter(annotation).json_schema(mode=mode)
    definitions = schema.pop("$defs", {})

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(inlined, part))
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return inlined(definitions[part["$ref"].rpartition("/")[2]])
        return {key: inlined(value) for key, value in part.items() if key != "title"}

    return dict(inlined(schema))


class Described(OpenApiResponse):
    """Its schema is made when someone asks for it. Making them all would take a fifth of the start-up."""

    def __init__(self, annotation: Any, description: str) -> None:
        self._annotation, self.description, self.examples = annotation, description, []

    @cached_property
    def response(self) -> dict[str, Any]:
        return schema_of(self._annotation)


def reply_of(annotation: Any, description: str) -> dict[int, OpenApiResponse]:
    """The replies of a URL that takes parameters."""
    return {200: Described(annotation, description), 400: BAD_PARAMETERS}


BAD_PARAMETERS = Described(dict[str, list[str]], "What is wrong with each bad parameter.")
RUN_DOCUMENT = schema_of(RunDocument, "validation")
REPORT = Described(ImportReport, "What was stored, or would be.")
REFUSAL = Described(Refused, "The place and the cause. Nothing was stored.")
EXAMPLE_DOCUMENT = OpenApiExample(
    "Two tasks",
    request_only=True,
    value={
        "scenario": "nightly",
        "key": "2026-03-14",
        "tasks": [
            {
                "name": "extract",
                "attempts": [{"started_at": "2026-03-14T01:00:02Z", "finished_at": "2026-03-14T01:10:12Z"}],
            },
            {
                "name": "load",
                "after": ["extract"],
                "attempts": [{"started_at": "2026-03-14T01:10:15Z", "finished_at": "2026-03-14T01:30:00Z"}],
            },
        ],
    },
)
