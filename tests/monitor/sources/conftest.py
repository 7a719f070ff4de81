import pytest

from tests.airflow import PASSWORD, USERNAME, Airflow, listening
from tests.schedulers import Airflow2, Dagster, Prefect


def served(server, prefix, monkeypatch, has_a_password=True):
    for name in "USERNAME", "PASSWORD", "TOKEN", "URL":
        monkeypatch.delenv(f"{prefix}_{name}", raising=False)
    if has_a_password:
        monkeypatch.setenv(f"{prefix}_USERNAME", USERNAME)
        monkeypatch.setenv(f"{prefix}_PASSWORD", PASSWORD)
    with listening(server):
        yield server


@pytest.fixture
def airflow(request, monkeypatch):
    yield from served(Airflow(getattr(request, "param", "nightly")), "AIRFLOW", monkeypatch)


@pytest.fixture
def airflow_2(monkeypatch):
    yield from served(Airflow2(), "AIRFLOW", monkeypatch)


@pytest.fixture
def dagster(monkeypatch):
    yield from served(Dagster(), "DAGSTER", monkeypatch, has_a_password=False)


@pytest.fixture
def prefect(monkeypatch):
    yield from served(Prefect(), "PREFECT", monkeypatch)
