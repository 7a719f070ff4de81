import pytest

from tests.airflow import PASSWORD, USERNAME, Airflow, listening


@pytest.fixture
def airflow(request, monkeypatch):
    monkeypatch.setenv("AIRFLOW_USERNAME", USERNAME)
    monkeypatch.setenv("AIRFLOW_PASSWORD", PASSWORD)
    for name in "AIRFLOW_TOKEN", "AIRFLOW_URL":
        monkeypatch.delenv(name, raising=False)
    with listening(Airflow(getattr(request, "param", "nightly"))) as airflow:
        yield airflow
