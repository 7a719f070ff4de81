import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="StoredTrial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario_id", models.IntegerField(db_index=True)),
                ("run_id", models.BigIntegerField()),
                ("at_percent", models.IntegerField()),
                ("basis", models.TextField()),
                ("finished_at", models.DateTimeField()),
                ("trials", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Series",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("source", models.TextField(help_text="The host or server that it describes.")),
                ("name", models.TextField()),
                ("unit", models.TextField(blank=True)),
                ("is_example", models.BooleanField(default=False)),
            ],
            options={
                "verbose_name_plural": "resource series",
                "constraints": [models.UniqueConstraint(fields=("source", "name"), name="series_name")],
            },
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "series_id", "at", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("at", models.DateTimeField()),
                ("value", models.FloatField()),
                (
                    "series",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="samples",
                        to="analytics.series",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoredAdvice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("run_id", models.BigIntegerField()),
                ("goal", models.TextField(help_text="As in an address; empty for the run's end.")),
                ("revision", models.IntegerField(null=True)),
                ("scenario_changed_at", models.DateTimeField(null=True)),
                ("going", models.BooleanField(default=False, help_text="The run had not ended.")),
                ("as_of", models.DateTimeField(db_index=True)),
                ("claimed_at", models.DateTimeField(help_text="A process is working on it.", null=True)),
                ("progress", models.FloatField(default=0)),
                ("report", models.JSONField(null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("run_id", "goal"), name="advice_for_goal")],
            },
        ),
        migrations.CreateModel(
            name="StoredOutlook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario_id", models.IntegerField()),
                ("run_id", models.BigIntegerField(help_text="0 for an absent run.")),
                ("expected_at", models.DateTimeField(null=True)),
                ("revision", models.IntegerField()),
                ("basis", models.TextField(help_text="What else it was worked out from.")),
                ("scenario_changed_at", models.DateTimeField()),
                ("as_of", models.DateTimeField()),
                (
                    "due_at",
                    models.DateTimeField(help_text="When the clock alone will have changed it.", null=True),
                ),
                ("has_deadline", models.BooleanField()),
                (
                    "statuses",
                    models.JSONField(
                        help_text="Of each card, with its deadline: enough to choose among them."
                    ),
                ),
                ("cards", models.JSONField()),
                ("prediction", models.JSONField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("run_id", "scenario_id"), name="outlook_of_run")
                ],
            },
        ),
    ]
