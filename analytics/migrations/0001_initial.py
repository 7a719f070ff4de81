import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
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
    ]
