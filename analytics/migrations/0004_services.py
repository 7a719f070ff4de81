from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

from analytics.models.alerts import KINDS  # no constraint holds them, so a new kind needs no migration

kind = models.TextField(choices=KINDS)
any_kind = models.TextField(choices=KINDS, blank=True, help_text="Empty for every kind.")


class Migration(migrations.Migration):
    dependencies = [("analytics", "0003_model_names")]
    operations = [
        migrations.AddField("storedadvice", "asked_at", models.DateTimeField(null=True, db_index=True)),
        migrations.AddField("storedadvice", "urgent", models.BooleanField(db_default=False)),
        migrations.AlterField("alert", "kind", kind),
        migrations.AlterField("receiver", "kinds", ArrayField(kind.clone(), default=list, blank=True)),
        migrations.AlterField("silence", "kind", any_kind),
    ]
