"""Finds the files behind the paths that a user gives, and gives each to its reader."""

import sys
from functools import partial
from itertools import groupby
from pathlib import Path

from monitor.lib.refusals import MAX_FILE_BYTES, Refusal
from monitor.sources.base import Part, Reader
from monitor.sources.context import InputFile, Options
from monitor.sources.registry import READERS

LOCK_FILE = "~$"  # Excel keeps one beside a workbook that is open


def files_at(paths: list[str], format: str | None) -> list[InputFile]:
    found: dict[Path, InputFile] = {}
    for path in map(Path, paths):
        for each in _files_in(path, format) if path.is_dir() else [path]:
            found.setdefault(each.resolve(), local_file(each))
    for reader, files in _by_reader(list(found.values()), format):
        found |= {path.resolve(): local_file(path) for path in reader.companions(files)}
    return list(found.values())


def parts_of(files: list[InputFile], options: Options) -> list[Part]:
    return [part for reader, its in _by_reader(files, options.format) for part in reader.parts(its, options)]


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


def reader_of(file: InputFile) -> Reader:
    head = file.head()
    return next(it for it in READERS.values() if it.recognises(head))


def _by_reader(files: list[InputFile], format: str | None) -> list[tuple[Reader, list[InputFile]]]:
    readers = {file: READERS[format] if format else reader_of(file) for file in files}
    in_turn = sorted(files, key=lambda file: readers[file].turn)
    return [(reader, list(its)) for reader, its in groupby(in_turn, readers.__getitem__)]


def _files_in(folder: Path, format: str | None) -> list[Path]:
    readers = [READERS[format]] if format else list(READERS.values())
    for reader in readers:
        if (files := reader.files_in(folder)) is not None:
            return files
    suffixes = {suffix for reader in readers for suffix in reader.suffixes}
    paths = (it for it in folder.iterdir() if it.suffix.lower() in suffixes and it.is_file())
    if not (files := sorted(it for it in paths if not it.name.startswith(LOCK_FILE))):
        raise Refusal(f"{folder}: it has no run_results.json at any depth, and no CSV, .xlsx or JSON file")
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
