"""For what a loaded run has once for each task. These take less memory than plain dicts do."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any


def sharing_keys(keys: Iterable[str]) -> Callable[[], dict[str, Any]]:
    """Makes empty dicts that share one table of these keys, as the instances of a class do (PEP 412)."""
    owner = type("Owner", (), {})
    vars(owner()).update((key, None) for key in keys)
    return lambda: owner().__dict__


class IdsByName(Mapping[str, int]):
    """It makes its index only once a name is looked up."""

    def __init__(self, names: list[str], ids: Iterable[int]) -> None:
        self._names, self._ids = names, array("q", ids)

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self._names, self._ids, strict=True))

    def __getitem__(self, name: str) -> int:
        return self._index[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def values(self) -> Any:
        return self._ids
