from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("monitor", "0012_children"),
    ]

    operations = [
        migrations.AddField(
            model_name="scenario",
            name="owners_set_by_admin",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
