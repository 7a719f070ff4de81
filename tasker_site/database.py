"""Makes the database ready for a command: started if it is ours, and migrated."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor

from tasker_site.cluster import Cluster

MIGRATION_LOCK = 0x7A5C_0001


@contextmanager
def database(migrate: bool = True) -> Iterator[None]:
    with ExitStack() as stack:
        if settings.TASKER_PRIVATE_CLUSTER:
            stack.enter_context(Cluster(settings.TASKER_HOME).in_use())
        stack.callback(_disconnect)
        # The pool would hide why it cannot connect behind a timeout.
        with connection.wrap_database_errors:
            guard = connection.Database.connect(**connection.get_connection_params())  # type: ignore[attr-defined]
        with guard:
            if migrate and _is_behind():
                guard.execute(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
                call_command("migrate", verbosity=0, interactive=False)
        yield


def _is_behind() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _disconnect() -> None:
    connections.close_all()
    connection.close_pool()  # type: ignore[attr-defined]
