"""The graph of a run's steps. Its plan has only `load[?]` for a dynamic step, even after the run."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from monitor.documents.levels import levels
from monitor.sources.dagster.execution import Execution

UNRESOLVED = "[?]"


class Graph(NamedTuple):
    parents: dict[str, list[str]]
    settled: set[str]  # the steps whose events cannot change it


def op_of(step: str) -> str:
    return step.partition("[")[0]


def graph_of(family: Sequence[Execution], usual: Collection[str]) -> Graph:
    """`usual` are the steps of an earlier run, for what has yet to expand."""
    planned: dict[str, set[str]] = {}
    for steps in (it.plan.steps for it in family):
        for step in steps:  # a re-execution may name the dynamic steps one by one
            parents = planned.setdefault(_general(step.key), set())
            parents.update(_general(it.key) for one in step.inputs for it in one.dependsOn)
    seen = dict.fromkeys(step for it in family for step in (*it.tries, *it.skipped))
    planned |= {_general(step): set() for step in seen if _general(step) not in planned}
    planned = {step: parents & planned.keys() for step, parents in planned.items()}
    keys, guessed = _mapping_keys(family, planned, seen, usual)

    def instances(step: str, key: str | None = None) -> list[str]:
        if step not in keys:
            return [step]
        if not keys[step]:  # it has expanded to nothing
            return [it for parent in planned[step] for it in instances(parent)]
        return [f"{op_of(step)}[{it}]" for it in ([key] if key in keys[step] else keys[step])]

    graph = {
        f"{op_of(step)}[{key}]" if key else step: sorted(
            {it for one in planned[step] for it in instances(one, key)}
        )
        for step in sorted(planned)
        for key in keys.get(step, [""])
    }
    yielding = {parent for step in keys for parent in planned[step]}
    return Graph(graph, {it for it in graph.keys() - yielding if _general(it) not in guessed})


def _mapping_keys(
    family: Sequence[Execution],
    planned: Mapping[str, set[str]],
    seen: Collection[str],
    usual: Collection[str],
) -> tuple[dict[str, dict[str, None]], set[str]]:
    """By dynamic step, and for which of those they are a guess: what yields them has yet to finish."""
    done = {step for it in family for step, tries in it.tries.items() if tries[-1].outcome == "finished"}
    yielded = {step: keys for it in family for step, keys in it.mapping_keys.items() if step in done}
    found, guessed = dict[str, dict[str, None]](), set[str]()
    is_over, own, earlier = family[-1].run.status == "SUCCESS", _keys_in(seen), _keys_in(usual)
    for step in (
        it for it in levels({name: list(its) for name, its in planned.items()}) if it.endswith(UNRESOLVED)
    ):
        parents = planned[step]
        keys = {key: None for it in sorted(parents) for key in found.get(it) or yielded.get(it) or ()}
        keys = own.get(step, {}) if is_over and len(family) == 1 else keys | own.get(step, {})
        is_open = not is_over and not all(it in done or found.get(it) == {} for it in parents)
        found[step] = dict.fromkeys(sorted(keys or ((earlier.get(step) or ["?"]) if is_open else ())))
        if not keys:
            guessed.add(step)
    return found, guessed


def _keys_in(steps: Collection[str]) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = {}
    for step in (it for it in steps if it.endswith("]")):
        found.setdefault(_general(step), {})[step.partition("[")[2][:-1]] = None
    return found


def _general(step: str) -> str:
    return op_of(step) + UNRESOLVED if step.endswith("]") else step
