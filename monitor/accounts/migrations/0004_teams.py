from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_token_scopes"),
    ]

    operations = [
        migrations.AddField(
            model_name="profile",
            name="team",
            field=models.JSONField(
                db_default={}, default=dict, help_text="The owner, tag and namespace last chosen."
            ),
        ),
    ]
