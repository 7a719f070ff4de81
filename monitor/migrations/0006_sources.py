"""A source's own settings and its cursor become JSON, and a run names the source that read it."""

from django.db import migrations, models

MOVE = """
UPDATE monitor_source SET cursor = to_jsonb(watermark),
    system = CASE kind WHEN 'sync' THEN 'airflow' ELSE kind END,
    options = CASE kind WHEN 'openlineage' THEN '{}' ELSE jsonb_build_object('dags', dags, 'tags', tags) END;
UPDATE monitor_run r SET source_id = source.id FROM monitor_scenario s, monitor_source source
WHERE r.source_system = 'airflow' AND s.id = r.scenario_id AND source.system = 'airflow'
    AND source.namespace = s.namespace
    AND starts_with(r.details ->> 'url', coalesce(nullif(source.public_url, ''), source.url) || '/dags/');
SET CONSTRAINTS ALL IMMEDIATE
"""
BACK = """
UPDATE monitor_source SET watermark = (cursor #>> '{}')::timestamptz,
    dags = array(SELECT jsonb_array_elements_text(options -> 'dags')),
    tags = array(SELECT jsonb_array_elements_text(options -> 'tags'))
"""
source = models.ForeignKey(
    "monitor.source", models.SET_NULL, null=True, related_name="runs", db_constraint=False, db_index=False
)
by_source = models.Index(name="run_of_source", fields=["source"], condition=models.Q(source__isnull=False))


class Migration(migrations.Migration):
    dependencies = [("monitor", "0005_heartbeats")]
    operations = [
        migrations.AddField("run", "source", source),
        migrations.AddField("source", "system", models.TextField(default=""), preserve_default=False),
        migrations.AddField("source", "options", models.JSONField(default=dict)),
        migrations.AddField("source", "cursor", models.JSONField(null=True)),
        migrations.RunSQL(MOVE, BACK),
        migrations.AddIndex("run", by_source),
        *(migrations.RemoveField("source", name) for name in ("dags", "tags", "watermark")),
        migrations.AlterField("source", "kind", models.TextField()),
        migrations.AlterField("source", "url", models.CharField("address", max_length=1000)),
        migrations.AlterField(
            "source", "credentials", models.CharField("prefix of its variables", max_length=60)
        ),
        migrations.AlterField(
            "source", "since", models.DateTimeField("history since", null=True, blank=True)
        ),
    ]
