import django.contrib.postgres.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("monitor", "0010_dataset_uses"),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("way", models.TextField(help_text="By which it came: exec, dbt or ping.")),
                ("namespace", models.TextField()),
                ("scenario", models.TextField(help_text="As its sender named it; dbt need not.")),
                ("task", models.TextField()),
                (
                    "after",
                    django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), size=None),
                ),
                ("started_at", models.DateTimeField()),
                ("number", models.IntegerField(help_text="Of its latest report.")),
                ("report", models.TextField(help_text="Emptied once its end is in its run.")),
                ("manifest", models.TextField(help_text="Likewise.")),
                ("output", models.TextField()),
                ("reported_at", models.DateTimeField(help_text="By its own clock.")),
                ("heard_at", models.DateTimeField()),
                ("is_open", models.BooleanField(help_text="It has neither ended nor fallen silent.")),
                ("is_pending", models.BooleanField(help_text="Its run has yet to show its latest report.")),
                ("run_id", models.BigIntegerField(db_index=True, null=True)),
                ("attempt", models.TextField(db_default="", help_text="The `source_id` of its attempts.")),
                ("error", models.TextField(db_default="", help_text="Why its run could not be stored.")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["scenario", "started_at"], name="job_of_scenario"),
                    models.Index(fields=["way", "started_at"], name="job_by_way"),
                    models.Index(
                        condition=models.Q(("is_pending", True)), fields=["started_at"], name="job_pending"
                    ),
                    models.Index(condition=models.Q(("is_open", True)), fields=["heard_at"], name="job_open"),
                ],
            },
        ),
    ]
