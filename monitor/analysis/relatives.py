"""All that lies above or below some tasks. `parents` has each task after its parents."""

from collections.abc import Iterable

Parents = dict[str, list[str]]


def with_ancestors(parents: Parents, names: Iterable[str]) -> set[str]:
    found = set(names)
    for name in reversed(parents):
        if name in found:
            found.update(parents[name])
    return found


def with_descendants(parents: Parents, names: Iterable[str]) -> set[str]:
    found = set(names)
    for name, its_parents in parents.items():
        if not found.isdisjoint(its_parents):
            found.add(name)
    return found
