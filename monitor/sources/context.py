"""What a source is given besides its file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol, get_args

from monitor.documents.schema import DEFAULT_NAMESPACE, RunDocument
from monitor.documents.values import given

Format = Literal["json", "csv", "dbt", "openlineage"]
FORMATS: tuple[Format, ...] = get_args(Format)


@dataclass(frozen=True, slots=True)
class InputFile:
    name: str  # as the user knows it, for messages
    read: Callable[[int], bytes]  # from its beginning; -1 reads all
    folder: str = ""  # a dbt result takes its manifest from the same one


@dataclass(frozen=True, slots=True)
class Options:
    format: Format | None = None
    scenario: str | None = None
    namespace: str | None = None
    key: str | None = None
    limit: int | None = None
    timezone: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    dependencies: InputFile | None = None

    def run_fields(self) -> dict[str, Any]:
        """What the options say of every run, whatever its format."""
        return given({"namespace": self.namespace, "key": self.key, "limit": self.limit})


class Stored(Protocol):
    """The little that a source may ask about runs that are already there."""

    def run(self, namespace: str, scenario: str, key: str) -> RunDocument | None: ...

    def zone(self, namespace: str, scenario: str, key: str) -> str | None: ...

    def key_of_attempt(
        self, namespace: str, scenario: str, task: str, started_at: datetime
    ) -> str | None: ...

    def run_to_retry(
        self,
        namespace: str,
        scenario: str | None,
        tasks: Collection[str],
        retry_id: str,
        started_at: datetime,
    ) -> RunDocument | None: ...


@dataclass(frozen=True, slots=True)
class Context:
    options: Options
    stored: Stored
    note: Callable[[str], None]

    @property
    def namespace(self) -> str:
        return self.options.namespace or DEFAULT_NAMESPACE


class PassedOver(Exception):
    """The file is sound, but holds no run. The message says why."""
