"""Finds dbt's artifacts, and gives each result its manifest."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Literal

from monitor.lib.refusals import Refusal
from monitor.sources.base import Part, Reader, SourceType
from monitor.sources.context import Context, Head, InputFile, Options, PassedOver, Reading
from monitor.sources.dbt.artifacts import ended_at
from monitor.sources.dbt.reader import read_invocation

Kind = Literal["results", "manifest", "other"]
Pair = tuple[InputFile, InputFile | None]

RESULTS, MANIFEST = "run_results.json", "manifest.json"
SCHEMA = re.compile(r'"dbt_schema_version"\s*:\s*"[^"]*/dbt\\?/([\w-]+)')
KINDS: dict[str, Kind] = {"run-results": "results", "manifest": "manifest"}
BESIDE_RESULTS = {
    *("graph_summary.json", "semantic_manifest.json", "osi_document.json", "perf_info.json"),
    *("graph.gpickle", "partial_parse.msgpack", "index.html"),
}


class ArtifactReader(Reader):
    turn = -1

    def recognises(self, head: Head) -> bool:
        return _kind(head) is not None

    def parts(self, files: list[InputFile], options: Options) -> list[Part]:
        folders = _by_folder(files)
        pairs = [pair for its in folders for pair in _paired(its["results"], its["manifest"])]
        if len(pairs) > 1:  # the oldest first, so that a retry finds the run that it belongs to
            pairs.sort(key=lambda pair: ended_at(pair[0]))
        return [
            *(
                Part(its["manifest"][0].name, _refuse)
                for its in folders
                if its["manifest"] and not its["results"]
            ),
            *(Part(pair[0].name, partial(_read, *pair)) for pair in pairs),
            *(Part(file.name, _pass_over) for its in folders for file in its["other"]),
        ]

    def files_in(self, folder: Path) -> list[Path] | None:
        if folder.name in ("compiled", "run") and folder.with_name(MANIFEST).exists():
            return []  # dbt's SQL, which `target/*` brings along
        # A dbt project is full of seeds and other JSON, none of which is a run.
        if not (results := sorted(folder.rglob(RESULTS))) and (folder / MANIFEST).is_file():
            raise Refusal(
                f"{folder}: it has no {RESULTS}, which dbt writes at the end of a build, run or test"
            )
        return results or None

    def companions(self, files: list[InputFile]) -> list[Path]:
        alone = [file for its in _by_folder(files) if not its["manifest"] for file in its["results"]]
        return [path for file in alone if (path := Path(file.name).with_name(MANIFEST)).is_file()]


def _kind(head: Head) -> Kind | None:
    if head.path.name in BESIDE_RESULTS:
        return "other"
    if head.is_json and (schema := SCHEMA.search(head.text)):
        return KINDS.get(schema[1], "other")
    if head.is_foreign_json and head.path.stem.startswith(("run_results", "manifest")):
        return "results" if head.path.stem.startswith("run_results") else "manifest"
    return None


def _by_folder(files: list[InputFile]) -> list[defaultdict[Kind, list[InputFile]]]:
    folders = defaultdict[str, defaultdict[Kind, list[InputFile]]](lambda: defaultdict(list))
    for file in files:
        folders[file.folder][_kind(file.head()) or "results"].append(file)
    return list(folders.values())


def _paired(results: list[InputFile], manifests: list[InputFile]) -> list[Pair]:
    if len(manifests) <= 1 or not results:
        return [(file, manifests[0] if manifests else None) for file in results]
    if len(manifests) != len(results):
        raise Refusal(
            f"there are {len(results)} dbt results and {len(manifests)} manifests;"
            " give one manifest for all, or one for each in the same order"
        )
    return list(zip(results, manifests, strict=True))


def _read(results: InputFile, manifest: InputFile | None, context: Context) -> list[Reading]:
    return [read_invocation(results, manifest, context)]


def _refuse(_: Context) -> None:
    raise Refusal(f"a manifest holds the graph but no run; add the {RESULTS} that goes with it")


def _pass_over(_: Context) -> None:
    raise PassedOver("this dbt artifact holds no run")


DBT = SourceType("dbt", "dbt", ArtifactReader())
