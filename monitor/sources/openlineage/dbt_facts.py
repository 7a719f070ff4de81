"""What an event of `dbt-ol` says in dbt's own terms. Its two modes name things differently."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from monitor.documents.schema import DEFAULT_NAMESPACE
from monitor.sources.openlineage.events import (
    Assertion,
    Dataset,
    DbtConfig,
    DbtDatasetFacets,
    DbtNode,
    DbtRun,
    Event,
)

JOB_PREFIX = "dbt-run-"
NODE_ID = re.compile(r"(model|test|seed|snapshot|unit_test|saved_query|function|operation)\.[^.]+\..+")
PLAIN_NAME = re.compile(
    r"[^.]*\.[^.]*\.(?P<node>[^.]+\..+?)(?P<build>\.build)?(?:\.(?P<step>run|snapshot|test))?"
)


@dataclass(frozen=True, slots=True)
class Check:
    """A test that is known only by its verdict on a model."""

    node: str
    status: Literal["pass", "warn", "fail", "unknown"]  # the last was skipped, or could not run


@dataclass(slots=True)
class DbtFact:
    """Stored as JSON, without its defaults: a field may be added, but none renamed."""

    invocation: str = ""
    project: str = ""
    full_refresh: bool = False
    node: str = ""  # empty for the invocation itself
    path: str = ""
    group: str = ""
    owners: tuple[str, ...] = ()
    ephemeral: bool = False
    reads_ephemeral: bool = False
    warns: bool = False
    command: str = ""  # known only without logs, when all is sent at the end
    checks: tuple[Check, ...] | None = None  # then the event's times are those of its sending


def dbt_fact(event: Event) -> DbtFact | None:
    described, run = event.job.facets, event.run.facets.dbt_run or DbtRun()
    if described.jobType.integration != "DBT":
        return None
    fact = DbtFact(run.invocation_id or "", run.project_name or "", run.full_refresh)
    if described.jobType.jobType in ("JOB", "SQL"):
        return fact
    node, name = described.dbt_node or DbtNode(), event.job.name
    inputs, outputs = ([_facets(it) for it in datasets] for datasets in (event.inputs, event.outputs))
    verdicts = [
        one for it in inputs if it.dataQualityAssertions for one in it.dataQualityAssertions.assertions
    ]
    fact.node, fact.path = node.unique_id or name, node.original_file_path
    if not (NODE_ID.fullmatch(name) and node.unique_id in (None, name)):
        fact.node, fact.command, is_of_tests = of_plain_name(name, node.unique_id)
        fact.checks = tuple(_check(it, fact.node) for it in verdicts) if is_of_tests else None
    elif described.jobType.jobType == "TEST" and not _is_timed(event):
        fact.checks = () if event.eventType == "START" else (_singular_check(event),)
    fact.warns = any(not it.success for it in verdicts)
    fact.reads_ephemeral = any(_config(it).materialized == "ephemeral" for it in inputs)
    for it in outputs[:1]:
        config, owners = _config(it), it.ownership.owners if it.ownership else []
        fact.group, fact.ephemeral = config.group or "", config.materialized == "ephemeral"
        fact.owners = tuple(filter(None, [config.owner, *(owner.name for owner in owners)]))
    return fact


def _is_timed(event: Event) -> bool:
    """Only with logs does a test's event have an output, or say what type of test it is."""
    node = event.job.facets.dbt_node
    return bool(event.outputs or (node and node.test_type))


def of_plain_name(name: str, unique_id: str | None = None) -> tuple[str, str, bool]:
    """The node and the command of `wh.shop.shop.orders.build.run`, and whether it is of its tests."""
    if not (parts := PLAIN_NAME.fullmatch(name)):
        return unique_id or name, "", False
    step = parts["step"] or "run"
    if unique_id and name.endswith(f".{unique_id.partition('.')[2]}"):  # a model may be called "test"
        return unique_id, "run", False
    kind = "" if parts["node"].startswith("source.") else "snapshot." if step == "snapshot" else "model."
    return unique_id or f"{kind}{parts['node']}", "build" if parts["build"] else step, step == "test"


def names_of(namespace: str, job: str, outer_namespace: str | None) -> tuple[str, str]:
    """The namespace and scenario of an invocation's job. A namespace counts only if it was chosen for dbt."""
    is_chosen = namespace not in ("dbt", outer_namespace)
    return namespace if is_chosen else DEFAULT_NAMESPACE, job.removeprefix(JOB_PREFIX) or job


def _facets(dataset: Dataset) -> DbtDatasetFacets:
    return DbtDatasetFacets.model_validate(dataset.facets if isinstance(dataset.facets, dict) else {})


def _config(facets: DbtDatasetFacets) -> DbtConfig:
    return facets.dbt_model.config if facets.dbt_model else DbtConfig()


def _check(verdict: Assertion, tested: str) -> Check:
    _, package, model = [*tested.split(".", 2), "", ""][:3]
    name = verdict.name or "_".join(filter(None, [verdict.assertion, model, verdict.column]))
    node = f"test.{package}.{name}"
    if (
        verdict.assertion in ("not_null", "unique")
        and name == f"{verdict.assertion}_{model}_{verdict.column}"
    ):
        node += f".{_suffix(name, verdict.assertion, model, str(verdict.column))}"
    if verdict.success or verdict.actual is None:
        return Check(node, "pass" if verdict.success else "unknown")
    return Check(node, "warn" if verdict.severity == "warn" else "fail")


def _singular_check(event: Event) -> Check:
    tests = event.run.facets.test.tests if event.run.facets.test else []
    if event.eventType != "FAIL":
        return Check(event.job.name, "warn" if any(it.status == "fail" for it in tests) else "pass")
    return Check(event.job.name, "unknown" if all(it.actual is None for it in tests) else "fail")


def _suffix(name: str, test: str, model: str, column: str) -> str:
    """dbt ends a generic test's id with a digest of its arguments. These two have no others."""
    arguments = {"column_name": column, "model": f"{{{{ get_where_subquery(ref('{model}')) }}}}"}
    described = {"kwargs": arguments, "name": test, "namespace": "None"}
    return hashlib.md5(f"{name}{described!r}".encode(), usedforsecurity=False).hexdigest()[-10:]
