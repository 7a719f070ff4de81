"""Queues what is stored for the record of deliveries, which the keeper or the first reader then builds."""

from django.db import migrations

from monitor.functions.installing import install

# A warning that said that a person is needed is the one for a blocked delivery, and is not sent again.
BLOCKED = """
UPDATE analytics_alert
SET key = 'milestone_at_risk blocked ' || substr(key, length('milestone_at_risk 0 ') + 1)
WHERE starts_with(key, 'milestone_at_risk 0 ') AND starts_with(cause, 'Needs a person') AND ended_at IS NULL
"""
QUEUE = """
INSERT INTO monitor_pendingchange (scenario_id, run_id)
SELECT scenario_id, id FROM monitor_run WHERE details @? '$.milestones[*].deadline' ORDER BY listed_at, id;
INSERT INTO monitor_pendingchange (scenario_id, run_id) SELECT id, 0 FROM monitor_scenario;
SET CONSTRAINTS ALL IMMEDIATE
"""


class Migration(migrations.Migration):
    dependencies = [("analytics", "0006_deliveries"), ("monitor", "0008_run_types")]
    operations = [
        migrations.RunSQL(BLOCKED, migrations.RunSQL.noop),
        migrations.RunSQL(QUEUE, migrations.RunSQL.noop),
        *install("tasker_deliveries_v01"),
    ]
