import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Horizon",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Receiver",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=250, unique=True)),
                ("url", models.CharField(max_length=2000, verbose_name="address")),
                ("active", models.BooleanField(default=True)),
                (
                    "kinds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(
                            choices=[
                                ("milestone_at_risk", "Milestone at risk"),
                                ("milestone_missed", "Milestone missed"),
                                ("milestone_recovered", "Milestone recovered"),
                                ("run_blocked", "Run blocked"),
                                ("run_not_started", "Run not started"),
                                ("run_slower", "Runs slower"),
                                ("source_silent", "Source silent"),
                                ("dispatcher_silent", "Dispatcher silent"),
                                ("many_blocked", "Many runs blocked"),
                                ("stall", "Stall"),
                                ("health", "Low health score"),
                                ("slow_function", "Slow SQL function"),
                            ]
                        ),
                        blank=True,
                        default=list,
                        size=None,
                    ),
                ),
                (
                    "scenarios",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=510),
                        blank=True,
                        default=list,
                        help_text="Separated by commas, as in nightly or finance:*. Empty means all, and also the alerts that are about no scenario.",
                        size=None,
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Nothing is sent before this."
                    ),
                ),
                ("failures", models.IntegerField(default=0, verbose_name="failures in a row")),
                ("error", models.TextField(blank=True, verbose_name="last error")),
                ("sent_at", models.DateTimeField(null=True, verbose_name="last sent")),
            ],
            options={
                "verbose_name": "alert receiver",
            },
        ),
        migrations.CreateModel(
            name="Silence",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.TextField(
                        blank=True,
                        choices=[
                            ("milestone_at_risk", "Milestone at risk"),
                            ("milestone_missed", "Milestone missed"),
                            ("milestone_recovered", "Milestone recovered"),
                            ("run_blocked", "Run blocked"),
                            ("run_not_started", "Run not started"),
                            ("run_slower", "Runs slower"),
                            ("source_silent", "Source silent"),
                            ("dispatcher_silent", "Dispatcher silent"),
                            ("many_blocked", "Many runs blocked"),
                            ("stall", "Stall"),
                            ("health", "Low health score"),
                            ("slow_function", "Slow SQL function"),
                        ],
                        help_text="Empty for every kind.",
                    ),
                ),
                ("subject", models.TextField(blank=True, help_text="As an alert's. Empty for everything.")),
                ("until", models.DateTimeField()),
                ("who", models.TextField()),
                ("reason", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="StoredTrial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario_id", models.IntegerField(db_index=True)),
                ("run_id", models.BigIntegerField()),
                ("at_percent", models.IntegerField()),
                ("basis", models.TextField()),
                ("finished_at", models.DateTimeField()),
                ("trials", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "name", "label", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.TextField()),
                ("label", models.TextField()),
                ("value", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "key",
                    models.TextField(
                        help_text="What it is about. The same key is never raised twice.", unique=True
                    ),
                ),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("milestone_at_risk", "Milestone at risk"),
                            ("milestone_missed", "Milestone missed"),
                            ("milestone_recovered", "Milestone recovered"),
                            ("run_blocked", "Run blocked"),
                            ("run_not_started", "Run not started"),
                            ("run_slower", "Runs slower"),
                            ("source_silent", "Source silent"),
                            ("dispatcher_silent", "Dispatcher silent"),
                            ("many_blocked", "Many runs blocked"),
                            ("stall", "Stall"),
                            ("health", "Low health score"),
                            ("slow_function", "Slow SQL function"),
                        ]
                    ),
                ),
                (
                    "subject",
                    models.TextField(blank=True, help_text="NAMESPACE:SCENARIO, a source, or a function."),
                ),
                ("title", models.TextField()),
                ("cause", models.TextField()),
                ("page", models.TextField(help_text="The path in the console that shows it.")),
                ("raised_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "silenced",
                    models.BooleanField(default=False, help_text="A silence has kept it from being sent."),
                ),
                ("is_example", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("ended_at", None)), fields=["kind"], name="alert_open")
                ],
            },
        ),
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
        migrations.CreateModel(
            name="StoredAdvice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("run_id", models.BigIntegerField()),
                ("goal", models.TextField(help_text="As in an address; empty for the run's end.")),
                ("revision", models.IntegerField(null=True)),
                ("scenario_changed_at", models.DateTimeField(null=True)),
                ("going", models.BooleanField(default=False, help_text="The run had not ended.")),
                ("as_of", models.DateTimeField(db_index=True)),
                ("claimed_at", models.DateTimeField(help_text="A process is working on it.", null=True)),
                ("progress", models.FloatField(default=0)),
                ("report", models.JSONField(null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("run_id", "goal"), name="advice_for_goal")],
            },
        ),
        migrations.CreateModel(
            name="StoredOutlook",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario_id", models.IntegerField()),
                ("run_id", models.BigIntegerField(help_text="0 for an absent run.")),
                ("expected_at", models.DateTimeField(null=True)),
                ("revision", models.IntegerField()),
                ("basis", models.TextField(help_text="What else it was worked out from.")),
                ("scenario_changed_at", models.DateTimeField()),
                ("as_of", models.DateTimeField()),
                (
                    "due_at",
                    models.DateTimeField(help_text="When the clock alone will have changed it.", null=True),
                ),
                ("has_deadline", models.BooleanField()),
                (
                    "statuses",
                    models.JSONField(
                        help_text="Of each card, with its deadline: enough to choose among them."
                    ),
                ),
                ("cards", models.JSONField()),
                ("prediction", models.JSONField(null=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("run_id", "scenario_id"), name="outlook_of_run")
                ],
            },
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
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "alert",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="analytics.alert",
                    ),
                ),
                (
                    "receiver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="analytics.receiver",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("sent_at", None)), fields=["receiver"], name="delivery_due"
                    )
                ],
            },
        ),
    ]
