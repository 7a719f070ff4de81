import django.contrib.postgres.fields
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
        migrations.AlterField(
            model_name="definition",
            name="lines",
            field=models.JSONField(default=dict, help_text="Of its settings, as the file was last applied."),
        ),
        migrations.AlterField(
            model_name="source",
            name="public_url",
            field=models.CharField(
                blank=True,
                help_text="For links, if it is another.",
                max_length=1000,
                verbose_name="URL in a browser",
            ),
        ),
        migrations.AlterField(
            model_name="source",
            name="url",
            field=models.CharField(max_length=1000, verbose_name="URL"),
        ),
        migrations.AlterField(
            model_name="task",
            name="details",
            field=models.JSONField(
                help_text="The rarer settings, holds, and the time of a resolution.", null=True
            ),
        ),
        migrations.AddField(
            model_name="action",
            name="run_ids",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                db_default=[],
                default=list,
                help_text="Of an action on several runs.",
                size=None,
            ),
        ),
    ]
