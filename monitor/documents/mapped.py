"""The names of mapped tasks: `load[3]` is index 3 of the task `load`."""

import re

UNMAPPED = -1
MAPPED_NAME = re.compile(r"(.+)\[(\d+)\]")

Instance = tuple[str, int]  # a task id and a map index


def task_name(task: str, index: int) -> str:
    return task if index == UNMAPPED else f"{task}[{index}]"


def instance_of(name: str) -> Instance:
    mapped = MAPPED_NAME.fullmatch(name)
    return (mapped[1], int(mapped[2])) if mapped else (name, UNMAPPED)


def with_map_label(label: str, map_label: str | None) -> str:
    """`load[3]` as `load[emea]`. Index 3 may be another thing in the next run, so the name keeps it."""
    mapped = MAPPED_NAME.fullmatch(label) if map_label else None
    return f"{mapped[1]}[{map_label}]" if mapped else label
