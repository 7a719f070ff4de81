"""Stored runs get the type that decides which deadline they count for."""

from django.db import migrations

TELL_TYPES = """
UPDATE monitor_run SET run_type = CASE WHEN starts_with(key, 'scheduled__') THEN 'scheduled' ELSE 'triggered' END
WHERE source_system IN ('airflow', 'airflow-openlineage') AND details ->> 'schedule' <> '';
UPDATE monitor_run SET run_type = CASE
    WHEN initiator = 'schedule' THEN 'scheduled'
    WHEN date < (planned_at AT TIME ZONE 'UTC')::date - 1 THEN 'backfill'
    ELSE 'triggered'
END WHERE dispatched AND details ? 'schedule';
UPDATE monitor_run SET run_type = 'backfill'
WHERE source_system IN ('airflow', 'airflow-openlineage') AND starts_with(key, 'backfill__')
"""


class Migration(migrations.Migration):
    dependencies = [("monitor", "0007_deliveries")]
    operations = [migrations.RunSQL(TELL_TYPES, migrations.RunSQL.noop)]
