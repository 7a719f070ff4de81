import os
from math import inf

import psycopg
import pytest
from django.conf import settings
from django.db import connection
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from psycopg.conninfo import make_conninfo

from monitor.lib import cache
from monitor.lib.composed import Statement
from tasker_site.cluster import Cluster
from tests.builders import signed_in

# Playwright keeps an event loop running in the tests' thread.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
PATIENCES = (
    "analytics.views.scenarios.WAITED_SECONDS",
    "analytics.views.sla.WAITED_SECONDS",
    "analytics.api.deliveries.WAITED_SECONDS",
    "analytics.scenarios.grid.BLAMING_SECONDS",
)
SLOW_FIXTURES = {"tasker", "transactional_db"}  # they go with real processes

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time. One takes all the browser's, so that only one demo runs."""
    for item in items:
        group = "browser" if item.path.parent.name == "browser" else item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
        is_a_property = hasattr(item.obj, "hypothesis")
        has_processes = SLOW_FIXTURES & set(item.fixturenames) or hasattr(item.module, "Installation")
        if not (is_a_property or has_processes or item.get_closest_marker("slow")):
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    with (cluster := Cluster(settings.TASKER_HOME)).in_use():
        with psycopg.connect(cluster.conninfo, autocommit=True) as database:
            database.execute("ALTER SYSTEM SET fsync = off")  # it need not outlast the machine
            database.execute("ALTER SYSTEM SET autovacuum = off")  # see `vacuumed`
            database.execute("SELECT pg_reload_conf()")
        yield


@pytest.fixture(scope="session")
def django_db_keepdb():
    return True  # the whole cluster is thrown away


@pytest.fixture(scope="module", autouse=True)
def vacuumed(django_db_blocker):
    """Autovacuum would find only rolled-back rows, and later queries would be planned for empty tables."""
    yield
    if connection.connection is not None:
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute("VACUUM")


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()


@pytest.fixture(autouse=True)
def composed_as_ever(monkeypatch):
    """Whenever a query that was composed once is run, it must be what the ORM would write now."""
    rows = Statement.rows

    def checked(statement, arguments):
        text, parameters = statement.query(*arguments).query.sql_with_params()
        ours = [getattr(it, "text", it) for it in statement.parameters(arguments)]
        assert (statement.text.replace("(%s)", "%s"), ours) == (text.replace("(%s)", "%s"), list(parameters))
        return rows(statement, arguments)

    monkeypatch.setattr(Statement, "rows", checked)


@pytest.fixture(autouse=True)
def never_busy(monkeypatch):
    """A process of the pool would see neither the tests' database nor a test's transaction."""
    monkeypatch.setattr("monitor.services.pool.MANY_RUNS", inf)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Sets how long a page works before it answers with what it has. A busy machine must not decide that."""

    def set_to(seconds):
        for name in PATIENCES:
            monkeypatch.setattr(name, seconds)

    set_to(60)
    return set_to


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


@pytest.fixture
def operator(db):
    return signed_in("operator")


@pytest.fixture
def admin(db):
    return signed_in("admin")


@pytest.fixture
def services(transactional_db, settings, monkeypatch):
    """Lets this process run services on the tests' database, with quick heartbeats."""
    name = connection.settings_dict["NAME"]
    settings.TASKER_DIRECT_DATABASE_URL = make_conninfo(settings.DATABASE_ADDRESS, dbname=name)
    monkeypatch.setattr("monitor.services.coordinator.BEAT_SECONDS", 0.3)
