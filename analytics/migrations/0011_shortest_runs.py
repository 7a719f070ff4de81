from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analytics", "0010_teams"),
    ]

    operations = [
        migrations.AddField(
            model_name="storeddigest",
            name="shortest_seconds",
            field=models.FloatField(help_text="Of the runs that a new one is compared with.", null=True),
        ),
    ]
