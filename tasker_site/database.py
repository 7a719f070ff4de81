"""Makes the database ready for a command: started if it is ours, and migrated."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import psycopg
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from monitor.lib.locks import MIGRATION_LOCK
from monitor.lib.refusals import Refusal
from tasker_site.cluster import Cluster


def checked_database_url(url: str, setting: str) -> str:
    """PostgreSQL's own library reads the URL, so whatever works with psql works here."""
    try:
        psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # its message may quote the password
        raise ImproperlyConfigured(
            f"{setting} should look like postgresql://user:password@host/name"
        ) from None
    return url


def connection_settings(url: str, pool_size: int, behind_pooler: bool = False) -> dict[str, Any]:
    options: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(checked_database_url(url, "DATABASE_URL"))
    parts = {name.upper(): options.pop(name, "") for name in ("user", "password", "host", "port")}
    pool = {"min_size": 1, "max_size": pool_size, "timeout": 30}
    # A pooler would hand a prepared statement's name to a session that has never heard of it.
    options["prepare_threshold"] = None if behind_pooler else 5
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": options.pop("dbname", parts["USER"]),
        **parts,
        "OPTIONS": {"connect_timeout": 10, **options, "pool": pool},
        "CONN_HEALTH_CHECKS": True,
    }


@contextmanager
def database(migrate: bool = True, any_release: bool = False) -> Iterator[None]:
    with ExitStack() as stack:
        if settings.TASKER_PRIVATE_CLUSTER:
            stack.enter_context(Cluster(settings.TASKER_HOME).in_use())
        stack.callback(_disconnect)
        # The pool would hide why it cannot connect behind a timeout.
        with connection.wrap_database_errors:
            guard = psycopg.connect(**connection.get_connection_params())
        with guard:
            executor = MigrationExecutor(connection)
            if not any_release:
                _refuse_a_newer_one(executor.loader)
            if migrate and executor.migration_plan(executor.loader.graph.leaf_nodes()):
                guard.execute(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
                call_command("migrate", verbosity=0, interactive=False)
        yield


def _refuse_a_newer_one(loader: MigrationLoader) -> None:
    unknown = loader.applied_migrations.keys() - loader.disk_migrations.keys()
    if newer := sorted(f"{app}.{name}" for app, name in unknown if app in loader.migrated_apps):
        raise Refusal(
            f"this database is from a newer release of Tasker Console (it has the migration {newer[-1]}),"
            " and was left as it is. Upgrade, or restore a backup that this release made"
        )


def _disconnect() -> None:
    connections.close_all()
    connection.close_pool()  # type: ignore[attr-defined]
