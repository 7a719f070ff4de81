"""Bad input, and the stated limits on its size."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

MAX_TASKS = 100_000
MAX_EDGES = 1_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_REQUEST_BYTES = 200_000_000


class Refusal(Exception):
    """Input that cannot be used. The message is for the person who supplied it."""


class Overloaded(Refusal):
    """Nothing is wrong with the input, and it may be sent again."""


@contextmanager
def place(name: str) -> Iterator[None]:
    """Put the name of a file, line or run in front of any refusal raised inside."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{name}: {refusal}") from None


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 160 else f"{text[:110]}…{text[-40:]}"


def check_size(tasks: int, edges: int = 0) -> None:
    if tasks > MAX_TASKS:
        raise Refusal(f"a run may have at most {MAX_TASKS:,} tasks, and this one has more")
    if edges > MAX_EDGES:
        raise Refusal(f"a run may have at most {MAX_EDGES:,} edges, and this one has more")


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given).difference(known)):
        raise Refusal(f"{', '.join(unknown)}: unknown; this URL takes {', '.join(known)}")
