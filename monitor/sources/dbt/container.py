"""The Airflow task that ran an invocation. dbt copies DBT_ENV_CUSTOM_ENV_* into its artifacts."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from monitor.documents.mapped import task_name
from monitor.documents.schema import Container, RunDocument
from monitor.documents.values import given
from monitor.sources.context import Context
from monitor.sources.dbt.artifacts import RunResults

CONTAINER = TypeAdapter(Container)
VARIABLES = {
    "scenario": "airflow_dag_id",
    "key": "airflow_run_id",
    "task": "airflow_task_id",
    "attempt": "airflow_try",
    "namespace": "airflow_namespace",
}


def container(
    results: RunResults, around: Container | None, joined: RunDocument | None, context: Context
) -> Container | None:
    """A run of several invocations stays in the task of its first, and in no one try if they span several."""
    own, first = _named(results, context) or around, joined.get("inside") if joined else None
    if not own or not first or own == first:
        return own
    if _whole_task(own) == _whole_task(first):
        return _whole_task(own)
    return own if joined and joined["key"] == results.invocation_id and not results.is_retry else first


def _named(results: RunResults, context: Context) -> Container | None:
    env = {name.lower(): str(value).strip() for name, value in results.metadata.env.items() if value}
    fields = given({field: env.get(name) or None for field, name in VARIABLES.items()})
    if not fields.keys() >= {"scenario", "task"}:
        return None
    if (index := env.get("airflow_map_index", "")).isdecimal():
        fields["task"] = task_name(fields["task"], int(index[:9]))
    try:
        return CONTAINER.validate_python(fields)
    except ValidationError as error:
        name = VARIABLES[str(error.errors()[0]["loc"][0])]
        context.note(f"its DBT_ENV_CUSTOM_ENV_{name} is not valid, so it is not linked to its Airflow task")
        return None


def _whole_task(reference: Container) -> Container:
    parts: Any = {name: it for name, it in reference.items() if name != "attempt"}
    return parts  # type: ignore[no-any-return]
