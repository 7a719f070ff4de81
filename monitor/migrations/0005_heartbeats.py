from typing import Any

from django.db import migrations, models

fields: list[tuple[str, Any]] = [
    ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
    ("name", models.TextField("service")),
    ("process", models.TextField()),
    ("backend", models.IntegerField()),
    ("active", models.BooleanField()),
    ("failures", models.IntegerField("failures in a row")),
    ("error", models.TextField("last error")),
    ("at", models.DateTimeField()),
    ("busy_for", models.FloatField()),
    ("stuck_after", models.FloatField()),
]


class Migration(migrations.Migration):
    dependencies = [("monitor", "0004_model_names")]
    operations = [migrations.CreateModel("Heartbeat", fields, {"verbose_name": "background service"})]
