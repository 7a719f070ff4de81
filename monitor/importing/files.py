"""Finds the files behind the paths that a user gives, and tells their formats apart."""

import json
import re
import sys
from functools import partial
from pathlib import Path, PurePath
from typing import Literal

from monitor.lib.refusals import MAX_FILE_BYTES, Refusal
from monitor.sources.context import Format, InputFile

Kind = Literal["json", "csv", "openlineage", "results", "manifest", "other_artifact"]

RESULTS, MANIFEST = "run_results.json", "manifest.json"
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx"}
DBT_SCHEMA = re.compile(r'"dbt_schema_version"\s*:\s*"[^"]*/dbt\\?/([\w-]+)')
EVENT_KEY = re.compile(r'"(eventTime|eventType|runId|_producer)"\s*:')
DBT_KINDS: dict[str, Kind] = {"run-results": "results", "manifest": "manifest"}
BESIDE_RESULTS = {
    *("graph_summary.json", "semantic_manifest.json", "osi_document.json", "perf_info.json"),
    *("graph.gpickle", "partial_parse.msgpack", "index.html"),
}
LOCK_FILE = "~$"  # Excel keeps one beside a workbook that is open
HEAD_BYTES = 4096


def files_at(paths: list[str], format: Format | None) -> list[InputFile]:
    found: dict[Path, InputFile] = {}
    for path in map(Path, paths):
        for each in _files_in(path, format) if path.is_dir() else [path]:
            found.setdefault(each.resolve(), local_file(each))
    kinds = {file: kind_of(file, format) for file in found.values()}
    with_manifest = {file.folder for file, kind in kinds.items() if kind == "manifest"}
    for file, kind in kinds.items():
        manifest = Path(file.name).with_name(MANIFEST)
        if kind == "results" and file.folder not in with_manifest and manifest.is_file():
            found[manifest.resolve()] = local_file(manifest)
    return list(found.values())


def local_file(path: Path) -> InputFile:
    """`-` is standard input."""
    if str(path) == "-":
        return _held("stdin", sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
    if not path.exists():
        raise Refusal(f"{path}: there is no such file or folder")
    if not path.is_file():  # a pipe can be read only once
        return _held(str(path), _read(path, MAX_FILE_BYTES + 1))
    _check_bytes(str(path), path.stat().st_size)
    return InputFile(str(path), partial(_read, path), str(path.absolute().parent))


def kind_of(file: InputFile, format: Format | None) -> Kind:
    if format == "json" or format == "csv" or format == "openlineage":
        return format
    path = PurePath(file.name.lower())
    if path.name in BESIDE_RESULTS:
        return "other_artifact"
    data = file.read(HEAD_BYTES)
    head = data.decode(json.detect_encoding(data), errors="ignore")
    is_json = path.suffix in JSON_SUFFIXES or re.match(r"\s*(\{|\[\s*[{\]])", head)
    if is_json and (schema := DBT_SCHEMA.search(head)):
        return DBT_KINDS.get(schema[1], "other_artifact")
    if is_json and '"scenario"' not in head and path.stem.startswith(("run_results", "manifest")):
        return "results" if path.stem.startswith("run_results") else "manifest"
    if format == "dbt":
        return "results"
    if is_json and '"scenario"' not in head and EVENT_KEY.search(head):
        return "openlineage"
    return "json" if is_json else "csv"


def _files_in(folder: Path, format: Format | None) -> list[Path]:
    if folder.name in ("compiled", "run") and folder.with_name(MANIFEST).exists():
        return []  # dbt's SQL, which `target/*` brings along
    # A dbt project is full of seeds and other JSON, none of which is a run.
    files = sorted(folder.rglob(RESULTS)) if format in (None, "dbt") else []
    if not files and format != "dbt":
        suffixes = {"csv": TABLE_SUFFIXES, None: JSON_SUFFIXES | TABLE_SUFFIXES}.get(format, JSON_SUFFIXES)
        files = sorted(
            path
            for path in folder.iterdir()
            if path.suffix.lower() in suffixes and path.is_file() and not path.name.startswith(LOCK_FILE)
        )
    if format in (None, "dbt") and folder / MANIFEST in files:
        raise Refusal(f"{folder}: it has no {RESULTS}, which dbt writes at the end of a build, run or test")
    if not files:
        raise Refusal(f"{folder}: it has no {RESULTS} at any depth, and no CSV, .xlsx or JSON file")
    return files


def _held(name: str, data: bytes) -> InputFile:
    _check_bytes(name, len(data))
    return InputFile(name, lambda size: data if size < 0 else data[:size])


def _read(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _check_bytes(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refusal(f"{name}: a file may be at most {MAX_FILE_BYTES // 10**9} GB; split it")
