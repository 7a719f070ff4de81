"""The order of a graph of tasks."""

from collections.abc import Collection, Mapping

from monitor.lib.refusals import Refusal, quote

LONGEST_CYCLE_SHOWN = 30


class Cycle(Refusal):
    def __init__(self, stack: list[str], parent: str) -> None:
        super().__init__(f"the dependencies form a cycle: {_describe_cycle(stack, parent)}")
        self.child, self.parent = stack[-1], parent  # one of its edges


def levels(parents: Mapping[str, Collection[str]]) -> dict[str, int]:
    """Each task's longest chain from a root, with parents before their children.

    Refuses an unknown parent and a cycle.
    """
    found: dict[str, int] = {}
    level_of = found.__getitem__
    for name, its_parents in parents.items():
        if name not in found:
            try:
                found[name] = max(map(level_of, its_parents)) + 1 if its_parents else 0
            except KeyError:
                _add_with_ancestors(name, parents, found)
    return found


def _add_with_ancestors(name: str, parents: Mapping[str, Collection[str]], found: dict[str, int]) -> None:
    trail = {name: iter(parents[name])}
    stack = [name]
    while stack:
        child = stack[-1]
        parent = next((parent for parent in trail[child] if parent not in found), None)
        if parent is None:
            found[child] = max(map(found.__getitem__, parents[child]), default=-1) + 1
            del trail[stack.pop()]
        elif parent in trail:
            raise Cycle(stack, parent)
        elif parent not in parents:
            raise Refusal(f"task {quote(child)}: unknown parent {quote(parent)}")
        else:
            trail[parent] = iter(parents[parent])
            stack.append(parent)


def _describe_cycle(stack: list[str], first: str) -> str:
    cycle = [first, *reversed(stack[stack.index(first) :])]
    if len(cycle) > LONGEST_CYCLE_SHOWN:
        cycle[LONGEST_CYCLE_SHOWN - 5 : -4] = [f"({len(cycle) - LONGEST_CYCLE_SHOWN + 1:,} more)"]
    return " → ".join(cycle)
