import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

from monitor.functions.installing import install


class Migration(migrations.Migration):
    dependencies = [
        ("analytics", "0009_savings_of_one_run"),
        ("monitor", "0013_owners"),
    ]

    operations = [
        migrations.CreateModel(
            name="StoredDigest",
            fields=[
                (
                    "scenario",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="digest",
                        serialize=False,
                        to="monitor.scenario",
                    ),
                ),
                ("scenario_changed_at", models.DateTimeField()),
                ("basis", models.TextField(help_text="Changes when its ended runs do.")),
                ("usual_seconds", models.FloatField(null=True)),
                ("trend", models.TextField(help_text="In a few words; empty with too little history.")),
                ("change", models.FloatField(help_text="0.38 where it has become 38% slower.", null=True)),
            ],
        ),
        migrations.AddField(
            model_name="receiver",
            name="owners",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=250),
                blank=True,
                db_default=[],
                default=list,
                help_text="Separated by commas.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="receiver",
            name="tags",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=250),
                blank=True,
                db_default=[],
                default=list,
                help_text="Separated by commas.",
                size=None,
            ),
        ),
        migrations.AlterField(
            model_name="receiver",
            name="scenarios",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.CharField(max_length=510),
                blank=True,
                default=list,
                help_text="Separated by commas, as in nightly or finance:*.",
                size=None,
            ),
        ),
        migrations.AlterField(
            model_name="receiver",
            name="url",
            field=models.CharField(max_length=2000, verbose_name="URL"),
        ),
        migrations.RunSQL("DROP FUNCTION tasker_trends", install("tasker_trends_v01")[0].sql),
        *install("tasker_trends_v02"),
        migrations.AlterField(
            model_name="storedadvice",
            name="goal",
            field=models.TextField(help_text="As in a URL; empty for the run's end."),
        ),
    ]
