"""What a source is given besides its file."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from monitor.documents.schema import DEFAULT_NAMESPACE, RunDocument
from monitor.documents.values import given
from monitor.sources.stored import RunName, RunSpan, StoredRuns

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
HEAD_BYTES, TASKS_PER_BATCH = 4096, 20_000
IGNORE = "ignore"  # as a column's role, where someone has said so

Conflicts = Literal["refuse", "replace", "add"]  # what to do with a run that contradicts the stored one
# A whole reading has all that its source knew of the tasks that it lists. A sequel goes on with a stored run.
Scope = Literal["whole", "partial", "sequel"]


@dataclass(frozen=True, slots=True)
class InputFile:
    name: str  # as the user knows it, for messages
    read: Callable[[int], bytes]  # from its beginning; -1 reads all
    folder: str = ""  # a dbt result takes its manifest from the same one

    def head(self) -> "Head":
        data = self.read(HEAD_BYTES)
        return Head(PurePath(self.name.lower()), data.decode(json.detect_encoding(data), errors="ignore"))


class Head(NamedTuple):
    """What a reader recognises a file by."""

    path: PurePath
    text: str

    @property
    def is_json(self) -> bool:
        return self.path.suffix in JSON_SUFFIXES or bool(re.match(r"\s*(\{|\[\s*[{\]])", self.text))

    @property
    def is_foreign_json(self) -> bool:
        return self.is_json and '"scenario"' not in self.text


@dataclass(frozen=True, slots=True)
class Options:
    format: str | None = None
    scenario: str | None = None
    namespace: str | None = None
    key: str | None = None
    limit: int | None = None
    timezone: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    ignored: Sequence[str] = ()  # headers
    roles: dict[str, list[str]] = field(default_factory=dict)  # of each column, by the signature of a header
    conflicts: Conflicts = "refuse"
    day_first: bool | None = None
    dependencies: InputFile | None = None

    def run_fields(self) -> dict[str, Any]:
        """What the options say of every run, whatever its format."""
        return given({"namespace": self.namespace, "key": self.key, "limit": self.limit})


@dataclass(slots=True)
class TablePreview:
    file: str
    sheet: str | None
    signature: str
    header: list[str]
    roles: list[str]  # our name for each column
    rows: list[list[str]] = field(default_factory=list)  # the first few
    possible_states: list[int] = field(default_factory=list)  # positions in the header
    remembered: bool = False
    zone: str | None = None  # in which its times are read, unless they all name their own

    @property
    def columns(self) -> list[dict[str, Any]]:
        return [
            {
                "header": header,
                "role": role,
                "is_used": role not in ("", IGNORE),
                "may_be_state": at in self.possible_states,
                "place": f"{at}:",
            }
            for at, (header, role) in enumerate(zip(self.header, self.roles, strict=True))
        ]


class Reading(NamedTuple):
    """What a file says of one run."""

    document: RunDocument
    origin: object  # the file, or the sheet
    scope: Scope = "partial"
    rivals: Sequence[RunSpan] = ()  # stored runs that seem to be this one, under other keys
    scenario_guessed: bool = False  # only the file's name gives it
    doubts: Sequence[str] = ()  # contradictions that only its source can see
    replaces: Collection[str] = ()  # it is all that is known, so it replaces a run from one of these systems
    supersedes: Sequence[RunName] = ()  # where a less exact account has stored the same run
    is_built_on: bool = False  # the next reading may ask for it, so it is stored first


def in_batches(readings: Iterable[Reading]) -> Iterator[tuple[list[Reading], int]]:
    """To be stored together, each with its number of tasks."""
    batch, tasks = list[Reading](), 0
    for reading in readings:
        batch.append(reading)
        tasks += len(reading.document["tasks"])
        if tasks + len(batch) >= TASKS_PER_BATCH or reading.is_built_on:
            yield batch, tasks
            batch, tasks = [], 0
    if batch:
        yield batch, tasks


@dataclass(frozen=True, slots=True)
class Context:
    options: Options
    stored: StoredRuns
    note: Callable[[str], None] = lambda _: None
    show: Callable[[TablePreview], None] = lambda _: None
    advance: Callable[[float], None] = lambda _: None  # takes the share of the file that has been read

    @property
    def namespace(self) -> str:
        return self.options.namespace or DEFAULT_NAMESPACE


class PassedOver(Exception):
    """The file is sound, but holds no run. The message says why."""
