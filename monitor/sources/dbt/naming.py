"""The scenario that an invocation belongs to, and the short names of its nodes."""

import hashlib
from collections import Counter

from monitor.sources.dbt.artifacts import Manifest, Node, RunResults

SELECTING_ARGUMENTS = {
    "select": "--select",
    "models": "--select",
    "selector": "--selector",
    "selector_name": "--selector",
    "exclude": "--exclude",
    "resource_types": "--resource-type",
    "exclude_resource_types": "--exclude-resource-type",
    "macro": "--macro",
}
LONGEST_NAME, LONGEST_TARGET = 200, 100


def project_name(results: RunResults, manifest: Manifest | None) -> str:
    if name := (manifest and manifest.metadata.project_name) or results.project:
        return name
    # The manifest, if any, so that a job that selects few nodes still finds the same project.
    ids = [*(manifest.nodes if manifest else ()), *(result.unique_id for result in results.results)]
    packages = Counter(unique_id.split(".")[1] for unique_id in ids if "." in unique_id)
    return min(packages, key=lambda package: (-packages[package], package), default="dbt")


def variant(results: RunResults) -> str:
    """The options with which the same nodes do other work, or do it elsewhere."""
    args = results.args
    words = [f"--{flag.replace('_', '-')}" for flag in ("empty", "sample", "full_refresh") if args.get(flag)]
    if args.get("target") and "DBT_CLOUD_JOB_ID" not in results.metadata.env:  # a job has only one
        words.append(f"--target {args['target']}"[:LONGEST_TARGET])
    return " ".join(words)


def scenario_name(project: str, results: RunResults) -> str:
    """Jobs that select different nodes must not share a history. Nor may variants, which this leaves out."""
    if job := results.metadata.env.get("DBT_CLOUD_JOB_ID"):
        return f"{project} job {job}"
    is_build = results.command in ("build", "retry")
    return with_selection(project if is_build else f"{project} {results.command}", results)


def with_selection(name: str, results: RunResults) -> str:
    words = [name]
    chosen: dict[str, set[str]] = {}
    for argument, option in SELECTING_ARGUMENTS.items():
        if value := results.args.get(argument):
            values = value if isinstance(value, list) else [value]
            chosen.setdefault(option, set()).update(" ".join(map(str, values)).split())
    for option, selectors in chosen.items():
        words += [option, *sorted(selectors)]
    name = " ".join(words)
    if len(name) > LONGEST_NAME:
        return f"{name[:LONGEST_NAME]}… {hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name


def full_scenario_name(project: str, results: RunResults) -> str:
    return f"{scenario_name(project, results)} {variant(results)}".strip()[:250]


def short_name(unique_id: str, node: Node | None) -> str:
    if node and node.name:
        return node.name if node.version is None else f"{node.name}.v{node.version}"
    parts = unique_id.split(".", 2)
    return parts[-1].split(".")[0] if parts[0] == "test" else parts[-1] or unique_id
