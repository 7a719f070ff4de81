import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("monitor", "0006_sources"),
    ]

    operations = [
        migrations.AddField(
            model_name="expectation",
            name="day_of_month",
            field=models.CharField(
                blank=True,
                choices=[("first", "The first working day"), ("last", "The last working day")],
                db_default="",
                default="",
                max_length=5,
                verbose_name="only once a month",
            ),
        ),
        migrations.AddField(
            model_name="expectation",
            name="days_off",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.DateField(),
                blank=True,
                db_default=[],
                default=list,
                help_text="As in 2027-12-24, 2027-12-31.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="expectation",
            name="extra_days",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.DateField(),
                blank=True,
                db_default=[],
                default=list,
                help_text="Due, whatever the rest says.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="expectation",
            name="holidays",
            field=models.CharField(
                blank=True,
                db_default="",
                default="",
                help_text="Nothing is due on the holidays of this country, region or exchange: US, DE-BY or NYSE.",
                max_length=30,
            ),
        ),
        migrations.AddField(
            model_name="expectation",
            name="weekdays",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(
                    choices=[
                        ("mon", "Mon"),
                        ("tue", "Tue"),
                        ("wed", "Wed"),
                        ("thu", "Thu"),
                        ("fri", "Fri"),
                        ("sat", "Sat"),
                        ("sun", "Sun"),
                    ]
                ),
                blank=True,
                db_default=[],
                default=list,
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="milestone",
            name="since",
            field=models.DateTimeField(
                help_text="Nothing was due before this. Empty means all history.", null=True
            ),
        ),
        migrations.AddField(
            model_name="milestone",
            name="target",
            field=models.FloatField(
                blank=True,
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(100),
                ],
                verbose_name="SLA target, %",
            ),
        ),
        migrations.AddField(
            model_name="milestone",
            name="timezone",
            field=models.CharField(
                blank=True, db_default="", default="", max_length=100, verbose_name="its time zone"
            ),
        ),
        migrations.AddField(
            model_name="missedtick",
            name="noticed_at",
            field=models.DateTimeField(help_text="Empty if its scenario was paused.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="end_inferred",
            field=models.BooleanField(db_default=False, help_text="Its source has not said that it ended."),
        ),
        migrations.AddField(
            model_name="run",
            name="run_type",
            field=models.TextField(
                help_text="Scheduled, triggered or backfill, if its source says.", null=True
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="scheduled_for",
            field=models.DateTimeField(help_text="The scheduled time that it stands in for.", null=True),
        ),
        migrations.AlterField(
            model_name="expectation",
            name="schedule",
            field=models.CharField(
                blank=True,
                help_text="A cron line, such as 0 1 * * *. Empty means the source's own schedule.",
                max_length=250,
                verbose_name="expected schedule",
            ),
        ),
        migrations.AlterField(
            model_name="expectation",
            name="timezone",
            field=models.CharField(
                blank=True,
                help_text="Of this schedule, and of deadlines that name none, such as Europe/Prague. Default: the run's own, or UTC.",
                max_length=100,
                verbose_name="time zone",
            ),
        ),
        migrations.CreateModel(
            name="PendingChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario_id", models.IntegerField()),
                ("run_id", models.BigIntegerField(help_text="0 for the scenario's settings.")),
                ("writes", models.IntegerField(db_default=1)),
                ("gone", models.TextField(db_default="", help_text="Empty, removed or pruned.")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("scenario_id", "run_id"), name="pending_change")
                ],
            },
        ),
        migrations.CreateModel(
            name="SourceSchedule",
            fields=[
                (
                    "scenario",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="source_schedule",
                        serialize=False,
                        to="monitor.scenario",
                    ),
                ),
                (
                    "scheduled",
                    models.BooleanField(
                        help_text="If not, it is paused, has ended, or is only ever triggered."
                    ),
                ),
                ("next_run_at", models.DateTimeField(null=True)),
                (
                    "cron",
                    models.TextField(
                        blank=True, help_text="Empty unless our reading of it fits the source's runs."
                    ),
                ),
                ("timezone", models.TextField()),
                ("timezone_known", models.BooleanField(help_text="If not, it is one of several that fit.")),
                (
                    "source",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="monitor.source",
                    ),
                ),
            ],
        ),
    ]
