from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_backend_path"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="namespace",
            field=models.TextField(db_default="", editable=False),
        ),
        migrations.AddField(
            model_name="token",
            name="scenario",
            field=models.TextField(
                db_default="",
                editable=False,
                help_text="With one, it can only report that one's jobs.",
                verbose_name="only for",
            ),
        ),
    ]
