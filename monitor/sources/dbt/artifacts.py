"""The parts of dbt's two artifacts that we read. Everything else in them is ignored."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import PureWindowsPath
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, AliasChoices, BaseModel, Field, ValidationError

from monitor.lib.refusals import Refusal, check_size, place, quote
from monitor.sources.context import InputFile
from monitor.sources.json_values import OR_NONE, read_json

# dbt's times are UTC, also where it leaves the zone out.
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class Timing(BaseModel):
    started_at: Time | None = None
    completed_at: Time | None = None


class Result(BaseModel):
    unique_id: str
    status: str
    timing: list[Timing] = []
    execution_time: float | None = None
    message: str | float | None = None
    batch_results: Any = None

    @property
    def start(self) -> datetime | None:
        return min((part.started_at for part in self.timing if part.started_at), default=None)

    @property
    def end(self) -> datetime | None:
        return max((part.completed_at for part in self.timing if part.completed_at), default=None)


class ResultsMetadata(BaseModel):
    generated_at: Time
    invocation_id: str | None = None
    env: dict[str, Any] = {}


class RunResults(BaseModel):
    metadata: ResultsMetadata
    results: list[Result]
    elapsed_time: Annotated[float, Field(ge=0, le=1e9)] = 0
    args: dict[str, Any] = {}
    project: Annotated[str | None, OR_NONE] = None  # not in dbt's own file

    @classmethod
    def of(cls, invocation_id: str, start: datetime, end: datetime, **more: Any) -> "RunResults":
        """For an account that has no run_results.json."""
        metadata = ResultsMetadata(generated_at=max(start, end), invocation_id=invocation_id)
        return cls(metadata=metadata, elapsed_time=max((end - start).total_seconds(), 0), **more)

    @property
    def invocation_id(self) -> str:
        return self.metadata.invocation_id or self.metadata.generated_at.isoformat()

    @property
    def started_at(self) -> datetime:
        return self.metadata.generated_at - timedelta(seconds=self.elapsed_time)

    @property
    def command(self) -> str:
        return str(self.args.get("which") or self.args.get("rpc_method") or "build")

    @property
    def is_retry(self) -> bool:
        words = str(self.args.get("invocation_command", "")).split()
        # Global options may come before the command, and a model may be called "retry".
        return next((word for word in words[1:] if word in (self.command, "retry")), self.command) == "retry"

    @property
    def may_be_retry(self) -> bool:
        """Through `dbtRunner`, the command line on record is that of the program around dbt."""
        words = str(self.args.get("invocation_command", f"dbt {self.command}")).split()
        return next((word for word in words[1:] if not word.startswith("-")), None) != self.command


class Dependencies(BaseModel):
    nodes: list[str] = []


class Meta(BaseModel):
    owner: Any = None


class NodeConfig(BaseModel):
    meta: Annotated[Meta | None, OR_NONE] = None
    group: str | None = None
    materialized: str | None = None
    enabled: bool | None = None


class Node(BaseModel):
    name: str | None = None
    version: str | int | float | None = None
    config: NodeConfig | None = None
    meta: Annotated[Meta | None, OR_NONE] = None
    depends_on: Dependencies | None = None
    original_file_path: str | None = None
    package_name: str | None = None
    fqn: list[str] = []
    tags: list[str] = []
    raw_code: str | None = Field(default=None, validation_alias=AliasChoices("raw_code", "raw_sql"))

    @property
    def path_in_project(self) -> str:
        return PureWindowsPath(self.original_file_path or "").as_posix()  # takes both kinds of slash

    @property
    def is_run(self) -> bool:
        """dbt passes over an ephemeral model and an empty file. A seed has no code."""
        config = self.config or NodeConfig()
        is_empty = self.raw_code is not None and not self.raw_code.strip() and config.materialized != "seed"
        return config.materialized != "ephemeral" and config.enabled is not False and not is_empty

    @property
    def group(self) -> str | None:
        """Few projects declare groups, but most sort their models into folders."""
        folders = self.path_in_project.split("/")[:-1]
        return (self.config and self.config.group) or (folders[1][:250] if len(folders) > 1 else None)


class Group(BaseModel):
    name: str = ""
    owner: Any = None


class ManifestMetadata(BaseModel):
    invocation_id: str | None = None
    project_name: str | None = None


class Manifest(BaseModel):
    metadata: ManifestMetadata = ManifestMetadata()
    nodes: dict[str, Node]
    parent_map: dict[str, list[str]] | None = None
    selectors: dict[str, dict[str, Any]] | None = None
    groups: dict[str, Group] | None = None

    def owners_of(self, ids: Iterable[str]) -> set[str]:
        """Each node's `meta.owner` and group, and the group's owner."""
        of_group = {it.name: it.owner for it in (self.groups or {}).values()}
        owners: list[object] = []
        for node in filter(None, map(self.nodes.get, ids)):
            config = node.config or NodeConfig()
            owners += [it.owner for it in (config.meta, node.meta) if it]
            owners += [config.group, of_group.get(config.group or "")]
        return set(_names(owners))

    def parents(self) -> dict[str, list[str]]:
        if self.parent_map is not None:
            return self.parent_map
        return {name: node.depends_on.nodes if node.depends_on else [] for name, node in self.nodes.items()}


def _names(owner: object) -> Iterator[str]:
    """`meta` is free, so an owner may be a name, a list, or a mapping as a group's is."""
    if isinstance(owner, list):
        yield from (name for it in owner for name in _names(it))
    elif isinstance(owner, dict):
        yield from _names(owner.get("name") or owner.get("email"))
    elif isinstance(owner, str):
        yield owner


Artifact = TypeVar("Artifact", RunResults, Manifest)


def read_artifact(file: InputFile, model: type[Artifact]) -> Artifact:
    raw = next(read_json(file.read(-1)))[1]
    if isinstance(raw, dict) and isinstance(raw.get("results"), list):
        check_size(len(raw["results"]))
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the file"
        cause = "is missing" if problem["type"] == "missing" else f"cannot be {quote(problem['input'])}"
        kind = "run_results.json" if model is RunResults else "manifest.json"
        raise Refusal(f"not a {kind} of dbt 0.19 or later: {where} {cause}") from None


def ended_at(results: InputFile) -> float:
    with place(results.name):
        return read_artifact(results, RunResults).metadata.generated_at.timestamp()
