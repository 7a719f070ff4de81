"""The nodes that an invocation set out to run. When dbt is interrupted, it says nothing of the rest."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce

from monitor.sources.dbt.artifacts import Manifest, Node, RunResults
from monitor.sources.dbt.graph import kind

KINDS = {
    "build": {"model", "seed", "snapshot", "test"},
    "run": {"model"},
    "seed": {"seed"},
    "snapshot": {"snapshot"},
    "test": {"test"},
}
SELECTOR = re.compile(r"(?P<up>\d*\+)?(?:(?P<method>[\w.]+):)?(?P<value>[^@+]+)(?P<down>\+\d*)?")


class _Unknown(Exception):
    """A selector that the artifacts alone cannot answer, such as state:modified."""


def never_reported(results: RunResults, manifest: Manifest) -> list[str]:
    """Empty also where that cannot be told for certain."""
    if results.is_retry:
        return []
    try:
        selected, kinds = selection(results, manifest)
    except _Unknown:
        return []
    reported = {it.unique_id for it in results.results if kind(it.unique_id) in kinds}
    missing = {it for it in selected - reported if kind(it) in kinds and manifest.nodes[it].is_run}
    parents = manifest.parents()
    # Either shows that dbt selected otherwise than we have.
    if reported - selected or any(missing.intersection(parents.get(it, ())) for it in reported):
        return []
    return sorted(missing)


def selection(results: RunResults, manifest: Manifest) -> tuple[set[str], set[str]]:
    """The selected nodes, and the kinds of node for which that is certain."""
    args = results.args
    wanted, unwanted = _words(args.get("select") or args.get("models")), _words(args.get("exclude"))
    if "select" not in args:  # Fusion does not record what it was asked for
        raise _Unknown
    has_default = any(it.get("default") for it in (manifest.selectors or {}).values())
    if args.get("selector") or args.get("selector_name") or (has_default and not (wanted or unwanted)):
        raise _Unknown
    kinds = KINDS.get(results.command, set()) - set(_words(args.get("exclude_resource_types")))
    kinds &= set(_words(args.get("resource_types")) or kinds)
    if wanted or unwanted:
        kinds -= {"test"}  # they follow their models by rules of their own
    selected = _union(wanted, manifest) if wanted else set(manifest.nodes)
    return (selected - _union(unwanted, manifest)) & manifest.nodes.keys(), kinds


def _words(value: object) -> list[str]:
    return " ".join(map(str, value if isinstance(value, list) else filter(None, [value]))).split()


def _union(words: list[str], manifest: Manifest) -> set[str]:
    parents, children = manifest.parents(), defaultdict(list)
    for child, its_parents in parents.items() if words else ():
        for parent in its_parents:
            children[parent].append(child)

    def select(selector: str) -> set[str]:
        if not (parts := SELECTOR.fullmatch(selector)):
            raise _Unknown
        matches = _matcher(parts["method"], parts["value"])
        found = {name for name, node in manifest.nodes.items() if matches(node)}
        return found | _relatives(found, parents, parts["up"]) | _relatives(found, children, parts["down"])

    return set().union(*(reduce(set.intersection, map(select, word.split(","))) for word in words))


def _matcher(method: str | None, value: str) -> Callable[[Node], bool]:
    path = value.replace("\\", "/").removeprefix("./").rstrip("/")
    match method or (
        "path" if "/" in value else "file" if value.endswith((".sql", ".py", ".csv")) else "fqn"
    ):
        case "fqn":
            return lambda node: (
                node.name == value
                or any(fnmatchcase(".".join([*node.fqn[skipped:], ""]), f"{value}.*") for skipped in (0, 1))
            )
        case "tag":
            return lambda node: any(fnmatchcase(tag, value) for tag in node.tags)
        case "package":
            return lambda node: fnmatchcase(node.package_name or "", value)
        case "path" if "*" not in path:
            return lambda node: f"{node.path_in_project}/".startswith(f"{path}/")
        case "file":
            return lambda node: node.path_in_project.rpartition("/")[2] == value
        case "config.materialized":
            return lambda node: node.config is not None and node.config.materialized == value
    raise _Unknown


def _relatives(nodes: set[str], edges: Mapping[str, Sequence[str]], operator: str | None) -> set[str]:
    found = set[str]()
    for _ in range(int(operator.strip("+") or len(edges))) if operator else ():
        if not (nodes := {it for node in nodes for it in edges.get(node, ())} - found):
            break
        found |= nodes
    return found
