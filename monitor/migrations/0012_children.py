import django.contrib.postgres.fields
from django.db import migrations, models

LIVE = "r.state IN ('waiting', 'running') AND NOT r.dispatched"
FILL = f"""
UPDATE monitor_run r
SET edge_count = (SELECT coalesce(sum(total_parents), 0) FROM monitor_task WHERE run_id = r.id) WHERE {LIVE};
UPDATE monitor_task t SET children = found.children FROM (
    SELECT run_id, parent, array_agg(named_task_id ORDER BY position) AS children
    FROM monitor_run r JOIN monitor_task ON run_id = r.id, unnest(parents) AS parent
    WHERE {LIVE} GROUP BY run_id, parent
) found
WHERE (t.run_id, t.named_task_id) = (found.run_id, found.parent)
    AND t.state NOT IN ('finished', 'warning', 'skipped', 'resolved');
"""


class Migration(migrations.Migration):
    dependencies = [("monitor", "0011_jobs")]

    operations = [
        migrations.AddField(
            model_name="run",
            name="edge_count",
            field=models.IntegerField(help_text="Kept while it is active and mirrored.", null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="children",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.IntegerField(),
                help_text="In an active, mirrored run, until it has completed.",
                null=True,
                size=None,
            ),
        ),
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
    ]
