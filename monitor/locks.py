"""Our advisory locks in PostgreSQL, in one place so that no two share a number."""

from monitor.postgres import fetch

MIGRATION_LOCK, FIRST_ADMIN_LOCK, IMPORT_LOCK, FORECASTER_LOCK = range(0x7A5C_0001, 0x7A5C_0005)
APPLY_LOCK, DISPATCHER_LOCK, STANDBY_LOCK, FOLLOWER_LOCK = range(0x7A5C_0005, 0x7A5C_0009)
WATCHER_LOCK, PRUNING_LOCK = range(0x7A5C_0009, 0x7A5C_000B)


def take_turn(lock: int) -> None:
    """Waits for the lock, and holds it until the transaction ends."""
    fetch(str, "SELECT pg_advisory_xact_lock(%s)", lock)
