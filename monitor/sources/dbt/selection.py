"""The nodes that an invocation set out to run. When dbt is interrupted, it says nothing of the rest."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

from monitor.sources.dbt.artifacts import Manifest, Node, RunResults
from monitor.sources.dbt.graph import kind

KINDS = {
    "build": {"model", "seed", "snapshot", "test"},
    "run": {"model"},
    "seed": {"seed"},
    "snapshot": {"snapshot"},
    "test": {"test"},
}
ALSO_BUILT = {"exposure", "saved_query", "function", "unit_test"}  # they are not among the manifest's nodes
SELECTOR = re.compile(
    r"(?P<around>@)?(?P<up>\d*\+)?(?:(?P<method>[\w.]+):)?(?P<value>[^@+]+)(?P<down>\+\d*)?"
)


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
    selected, is_everything = _selected(results, manifest)
    kinds = _kinds(results, KINDS.get(results.command, set()))
    # Tests follow their models by rules that a project can change.
    return selected & manifest.nodes.keys(), kinds if is_everything else kinds - {"test"}


def about_to_run(results: RunResults, manifest: Manifest, count: int) -> set[str] | None:
    """None unless they are as many as dbt has said. Under `build`, it does not count unit tests."""
    try:
        selected, _ = _selected(results, manifest)
    except _Unknown:
        return None
    more = {"build": ALSO_BUILT, "test": {"unit_test"}}.get(results.command, set())
    kinds = _kinds(results, KINDS.get(results.command, {"model", "seed", "snapshot"}) | more)
    nodes = {it for it in selected if kind(it) in kinds and manifest.nodes.get(it, Node()).is_run}
    counted = [it for it in nodes if results.command != "build" or kind(it) != "unit_test"]
    return nodes if len(counted) == count else None


def _kinds(results: RunResults, kinds: set[str]) -> set[str]:
    kinds = kinds - set(_words(results.args.get("exclude_resource_types")))
    return kinds & set(_words(results.args.get("resource_types")) or kinds)


def _selected(results: RunResults, manifest: Manifest) -> tuple[set[str], bool]:
    """Also tells whether nothing narrowed it."""
    args, project = results.args, _Project(manifest, results.args.get("indirect_selection"))
    wanted, unwanted = _words(args.get("select") or args.get("models")), _words(args.get("exclude"))
    if "select" not in args:  # Fusion does not record what it was asked for
        raise _Unknown
    default = next((name for name, it in (manifest.selectors or {}).items() if it.get("default")), None)
    if name := args.get("selector") or args.get("selector_name") or (not (wanted or unwanted) and default):
        return project.by_name(name), False
    selected = project.by_words(wanted) if wanted else manifest.nodes.keys() | project.parents.keys()
    return selected - project.by_words(unwanted), not (wanted or unwanted)


def _words(value: object) -> list[str]:
    return " ".join(map(str, value if isinstance(value, list) else filter(None, [value]))).split()


class _Project:
    def __init__(self, manifest: Manifest, indirect: object) -> None:
        self._manifest, self._takes_tests = manifest, indirect != "empty"
        self.parents, self._children = manifest.parents(), defaultdict[str, list[str]](list)
        for child, parents in self.parents.items():
            for parent in parents:
                self._children[parent].append(child)

    def by_words(self, words: list[str]) -> set[str]:
        return set().union(*(reduce(set.intersection, map(self._by_word, it.split(","))) for it in words))

    def by_name(self, name: object) -> set[str]:
        """A selector of selectors.yml. The manifest has it with all that it refers to written out."""
        try:
            return self._by_definition((self._manifest.selectors or {})[str(name)]["definition"])
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise _Unknown from None

    def _by_definition(self, it: Any) -> set[str]:
        if isinstance(it, str):
            return self.by_words(it.split())
        if "method" in it:
            up, down = (
                f"{it.get(f'{way}_depth') or ''}+" * bool(it.get(way)) for way in ("parents", "children")
            )
            found = self._around(it["method"], it["value"], up, down, bool(it.get("childrens_parents")))
            excluded = it.get("exclude", ())
        else:
            ((operator, parts),) = it.items()
            excluded = [each for part in parts if list(part) == ["exclude"] for each in part["exclude"]]
            sets = [self._by_definition(part) for part in parts if list(part) != ["exclude"]]
            found = set.intersection(*sets) if operator == "intersection" else set().union(*sets)
        return found.difference(*map(self._by_definition, excluded))

    def _by_word(self, selector: str) -> set[str]:
        if not (parts := SELECTOR.fullmatch(selector)):
            raise _Unknown
        return self._around(
            parts["method"], parts["value"], parts["up"], parts["down"], bool(parts["around"])
        )

    def _around(
        self, method: str | None, value: str, up: str | None, down: str | None, both: bool
    ) -> set[str]:
        if method in ("source", "exposure"):  # their ids are all that we have of them
            patterns = [f"{method}.{package}{value}{rest}" for package in ("", "*.") for rest in ("", ".*")]
            found = {it for it in self.parents if any(fnmatchcase(it, pattern) for pattern in patterns)}
        else:
            matches = _matcher(method, value)
            found = {name for name, node in self._manifest.nodes.items() if matches(node)}
        below = _relatives(found, self._children, "+" if both else down)
        found |= below | _relatives(found | below if both else found, self.parents, "+" if both else up)
        tests = {it for it in _relatives(found, self._children, "+1") if kind(it) in ("test", "unit_test")}
        return found | tests if self._takes_tests else found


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
        case "group":
            return lambda node: node.config is not None and fnmatchcase(node.config.group or "", value)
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
