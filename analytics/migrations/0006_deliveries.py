import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analytics", "0005_notifications"),
        ("monitor", "0008_run_types"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tracking",
            fields=[
                (
                    "scenario",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="tracking",
                        serialize=False,
                        to="monitor.scenario",
                    ),
                ),
                ("is_scheduled", models.BooleanField(default=False)),
                ("cron", models.TextField(blank=True)),
                ("timezone", models.TextField(blank=True)),
                (
                    "stated_at",
                    models.DateTimeField(help_text="The next run, as its source last gave it.", null=True),
                ),
                (
                    "watched_since",
                    models.DateTimeField(help_text="What lies before this is imported history.", null=True),
                ),
                ("made_until", models.DateTimeField(null=True)),
                ("pruned_until", models.DateTimeField(null=True)),
                ("settings", models.TextField(blank=True, help_text="Changes when they do.")),
                (
                    "deadlines",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="The admin's that are in force.",
                        size=None,
                    ),
                ),
                (
                    "lacks_a_zone",
                    models.BooleanField(default=False, help_text="A deadline waits to be told its zone."),
                ),
                (
                    "latest_run_id",
                    models.BigIntegerField(help_text="Of the runs that have most of its tasks.", null=True),
                ),
                (
                    "is_behind",
                    models.BooleanField(default=False, help_text="It has yet to take in all that is stored."),
                ),
                ("wake_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "changed_at",
                    models.DateTimeField(
                        help_text="When a delivery was last made, moved or ended.", null=True
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="alert",
            name="acknowledged_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="alert",
            name="acknowledged_by",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="alert",
            name="troubles",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                db_default=[],
                default=list,
                help_text="The runs and deliveries that it is about.",
                size=None,
            ),
        ),
        migrations.AddField(
            model_name="silence",
            name="troubles",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.TextField(),
                db_default=[],
                default=list,
                help_text="Of the alert that it was set beside.",
                size=None,
            ),
        ),
        migrations.AlterField(
            model_name="storedoutlook",
            name="run_id",
            field=models.BigIntegerField(
                help_text="For an absent run, the negative id of its `ExpectedRun`."
            ),
        ),
        migrations.CreateModel(
            name="ExpectedRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("planned_at", models.DateTimeField()),
                (
                    "usual_start",
                    models.DateTimeField(help_text="A deadline such as 06:00 counts from this.", null=True),
                ),
                (
                    "next_at",
                    models.DateTimeField(help_text="The next scheduled time, once that is known.", null=True),
                ),
                ("date", models.DateField()),
                ("is_scheduled", models.BooleanField()),
                ("is_due", models.BooleanField(help_text="The calendar has its day.")),
                (
                    "is_promised",
                    models.BooleanField(default=False, help_text="We knew of it before it came."),
                ),
                (
                    "is_absent",
                    models.BooleanField(default=False, help_text="Its time has come, and no run has since."),
                ),
                (
                    "is_outdated",
                    models.BooleanField(
                        default=True, help_text="Its deliveries have to be worked out again."
                    ),
                ),
                (
                    "scenario",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="expected_runs",
                        to="monitor.scenario",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("milestone", models.TextField()),
                (
                    "tasks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), help_text="None means the whole run.", size=None
                    ),
                ),
                ("deadline", models.DateTimeField()),
                ("timezone", models.TextField()),
                ("date", models.DateField(help_text="Of the deadline, in its zone.")),
                ("planned_at", models.DateTimeField(help_text="Of the first run that is expected for it.")),
                (
                    "status",
                    models.TextField(
                        choices=[
                            ("late", "Late"),
                            ("blocked", "Blocked"),
                            ("at_risk", "At risk"),
                            ("missed", "Missed"),
                            ("waiting", "Waiting"),
                            ("on_track", "On track"),
                            ("met", "Met"),
                            ("excused", "Excused"),
                        ],
                        default="waiting",
                    ),
                ),
                (
                    "missed",
                    models.BooleanField(
                        default=False, help_text="Its deadline passed first, excused or not."
                    ),
                ),
                ("reached_at", models.DateTimeField(null=True)),
                (
                    "run_id",
                    models.BigIntegerField(
                        db_index=True, help_text="That reached it, or came nearest.", null=True
                    ),
                ),
                ("ended_at", models.DateTimeField(help_text="When its outcome was recorded.", null=True)),
                (
                    "corrected_at",
                    models.DateTimeField(help_text="When late data changed that outcome.", null=True),
                ),
                ("cause", models.TextField(null=True)),
                (
                    "cause_kind",
                    models.TextField(
                        choices=[
                            ("late_start", "Late start"),
                            ("upstream", "Upstream"),
                            ("failure", "Failure"),
                            ("waiting", "Waiting"),
                            ("slower_work", "Slower work"),
                        ],
                        null=True,
                    ),
                ),
                ("excused_by", models.TextField(blank=True)),
                ("excuse", models.TextField(blank=True)),
                ("has_run", models.BooleanField(default=False)),
                (
                    "is_stopped",
                    models.BooleanField(default=False, help_text="Its runs have ended without it."),
                ),
                (
                    "is_current",
                    models.BooleanField(default=False, help_text="It is open, or of the latest run."),
                ),
                ("card", models.JSONField(help_text="The forecaster's, while it is current.", null=True)),
                (
                    "news_at",
                    models.DateTimeField(db_index=True, help_text="Empty if it is only history.", null=True),
                ),
                (
                    "judge_at",
                    models.DateTimeField(help_text="When the clock alone will have changed it.", null=True),
                ),
                (
                    "scenario",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="monitor.scenario",
                    ),
                ),
                ("expected", models.ManyToManyField(related_name="deliveries", to="analytics.expectedrun")),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="CountedRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "run_id",
                    models.BigIntegerField(
                        help_text="Empty once pruned or overwritten.", null=True, unique=True
                    ),
                ),
                ("at", models.DateTimeField(help_text="The time by which it is filed.")),
                ("run_type", models.TextField(blank=True)),
                ("is_exact", models.BooleanField(help_text="Its source gives `at` as its scheduled time.")),
                ("date", models.DateField(null=True)),
                ("is_small", models.BooleanField(help_text="It lacks most of the usual tasks.")),
                ("has_failed", models.BooleanField(default=False)),
                (
                    "completed_at",
                    models.DateTimeField(
                        help_text="When it first ended whole, by its source's word.", null=True
                    ),
                ),
                (
                    "going_until",
                    models.DateTimeField(help_text="It has not ended, and goes stale then.", null=True),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                ("heard_at", models.DateTimeField()),
                (
                    "successes",
                    models.JSONField(
                        default=dict, help_text='When each target first succeeded; "" is the run.'
                    ),
                ),
                ("note", models.TextField(blank=True, help_text="Its source's.")),
                (
                    "scenario",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="monitor.scenario",
                    ),
                ),
                (
                    "expected",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="runs",
                        to="analytics.expectedrun",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("run_id", models.BigIntegerField(db_index=True, null=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("who", models.TextField()),
                ("text", models.TextField()),
                (
                    "delivery",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notes",
                        to="analytics.delivery",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="expectedrun",
            index=models.Index(
                condition=models.Q(("is_outdated", True)), fields=["scenario"], name="expected_outdated"
            ),
        ),
        migrations.AddIndex(
            model_name="expectedrun",
            index=models.Index(
                condition=models.Q(("is_absent", True)), fields=["scenario"], name="expected_absent"
            ),
        ),
        migrations.AddConstraint(
            model_name="expectedrun",
            constraint=models.UniqueConstraint(fields=("scenario", "planned_at"), name="expected_once"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["date"], name="delivery_by_date"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["deadline", "id"], name="delivery_by_deadline"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("ended_at", None)), fields=["scenario"], name="delivery_open"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("is_current", True)), fields=["scenario"], name="delivery_current"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("cause", None), ("missed", True)),
                fields=["deadline"],
                name="delivery_without_cause",
            ),
        ),
        migrations.AddConstraint(
            model_name="delivery",
            constraint=models.UniqueConstraint(
                fields=("scenario", "deadline", "milestone"), name="delivery_once"
            ),
        ),
        migrations.AddIndex(
            model_name="countedrun",
            index=models.Index(fields=["scenario", "at"], name="counted_by_time"),
        ),
    ]
