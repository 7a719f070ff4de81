"""An invocation that an Airflow task ran, as recorded on the estate."""

import pytest

from tests.airflow import recorded
from tests.builders import file, imported, report_of

pytestmark = pytest.mark.django_db

TASK = {
    "scenario": "transform",
    "key": "asset_triggered__2026-12-31T11:24:10.405374+00:00_71xhtV1q",
    "task": "dbt_build",
}


def invocation(name, spelt=str, **env):
    results, manifest = (recorded(f"estate/dbt/{name}/{it}") for it in ("run_results", "manifest"))
    metadata = results["metadata"]
    metadata["env"] = {spelt(key): it for key, it in (metadata["env"] | env).items()}
    return file("run_results.json", results), file("manifest.json", manifest)


@pytest.mark.parametrize("spelt", [str, str.upper])
def test_each_try_is_a_run_inside_that_attempt(spelt):
    for attempt, name in enumerate(("1124-failed", "1124-second-try"), 1):
        (run,) = imported(*invocation(name, spelt))
        assert (run["scenario"], run["inside"]) == ("shop", TASK | {"attempt": attempt})


def test_a_mapped_task_in_another_namespace():
    (run,) = imported(*invocation("1124-failed", airflow_map_index="3", airflow_namespace="prod"))
    assert run["inside"] == TASK | {"task": "dbt_build[3]", "namespace": "prod", "attempt": 1}


@pytest.mark.parametrize(
    "env", [{"airflow_task_id": ""}, {"airflow_try": "{{ ti.try_number }}"}, {"airflow_run_id": "x" * 300}]
)
def test_a_bad_variable_costs_only_the_link(env):
    (run,) = imported(*invocation("1124-failed", **env))
    assert (run["state"], "inside" in run) == ("error", False)


@pytest.mark.parametrize(("task", "inside"), [("dbt_build", TASK), ("other", TASK | {"attempt": 1})])
def test_a_run_of_several_invocations_stays_in_the_task_of_the_first(task, inside):
    report_of(*invocation("1124-failed"), key="night")
    (run,) = imported(*invocation("1124-second-try", airflow_task_id=task), key="night", conflicts="add")
    assert run["inside"] == inside
