from typing import NamedTuple


class Truth(NamedTuple):
    """A run, as its scheduler or the console has it."""

    state: str
    tasks: dict[str, tuple[str, int]]  # each with its state and its number of tries
    edges: set[tuple[str, str]]
