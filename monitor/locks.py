"""Our advisory locks in PostgreSQL, in one place so that no two share a number."""

MIGRATION_LOCK, FIRST_ADMIN_LOCK, IMPORT_LOCK, FORECASTER_LOCK = range(0x7A5C_0001, 0x7A5C_0005)
APPLY_LOCK, DISPATCHER_LOCK, STANDBY_LOCK = range(0x7A5C_0005, 0x7A5C_0008)
