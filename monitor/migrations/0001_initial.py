import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.db.models.expressions
import django.db.models.functions.comparison
import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Action",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("who", models.TextField()),
                ("action", models.TextField()),
                ("run_id", models.BigIntegerField(db_index=True, null=True)),
                (
                    "tasks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("text", models.TextField(help_text="What was done.")),
                ("reason", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queued_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "release_seconds",
                    models.FloatField(help_text="How long it kept its slot after its end.", null=True),
                ),
                ("number", models.IntegerField()),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("finished", "Finished"),
                            ("warning", "Warning"),
                            ("error", "Error"),
                            ("timeout", "Timeout"),
                            ("lost", "Lost"),
                            ("cancelled", "Cancelled"),
                        ],
                        null=True,
                    ),
                ),
                ("source_id", models.TextField(help_text="What its source calls it.", null=True)),
                ("message", models.TextField(null=True)),
                (
                    "waits",
                    models.JSONField(
                        help_text="The recorded reasons why it did not start sooner.", null=True
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Capacity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "scope",
                    models.TextField(
                        choices=[
                            ("installation", "Installation"),
                            ("scenario", "Scenario"),
                            ("group", "Group"),
                            ("connection", "Connection"),
                        ]
                    ),
                ),
                ("name", models.TextField(blank=True)),
                (
                    "limit",
                    models.IntegerField(
                        blank=True,
                        help_text="The most tasks at once.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
                (
                    "load",
                    models.FloatField(
                        blank=True,
                        help_text="The most that their weights may add up to.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0.001),
                            django.core.validators.MaxValueValidator(1000000000),
                        ],
                    ),
                ),
            ],
            options={
                "verbose_name": "limit",
            },
        ),
        migrations.CreateModel(
            name="DagGraph",
            fields=[
                ("version_id", models.TextField(primary_key=True, serialize=False)),
                ("nodes", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Definition",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.IntegerField()),
                ("path", models.TextField(help_text="Of the file. Its tasks run in that folder.")),
                ("content", models.JSONField()),
                (
                    "lines",
                    models.JSONField(default=dict, help_text="Of its levers, as the file was last applied."),
                ),
                ("applied_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                ("token", models.TextField(primary_key=True, serialize=False)),
                ("attempt_id", models.BigIntegerField()),
                ("task_id", models.BigIntegerField(unique=True)),
                ("run_id", models.BigIntegerField()),
                ("job", models.JSONField()),
                ("by_worker", models.BooleanField()),
                ("host", models.TextField(blank=True, help_text="Empty until a worker has taken it.")),
                ("spool", models.TextField(blank=True, help_text="The folder with its files, on that host.")),
                ("heard_at", models.DateTimeField()),
                ("cancelled", models.BooleanField(db_default=False)),
                ("result", models.JSONField(help_text="A worker's.", null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Expectation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "schedule",
                    models.CharField(
                        blank=True,
                        help_text="A cron line, such as 0 1 * * *. A run that has not started by then gets its cards.",
                        max_length=250,
                        verbose_name="expected schedule",
                    ),
                ),
                (
                    "timezone",
                    models.CharField(
                        blank=True,
                        help_text="Of the schedule and the deadlines, such as Europe/Prague. Default: the run's own, or UTC.",
                        max_length=100,
                        verbose_name="time zone",
                    ),
                ),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("milestones_since", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "earlier_milestones",
                    models.JSONField(default=list, help_text="Each earlier set, with its time in force."),
                ),
            ],
            options={
                "verbose_name": "scenario's milestones and schedule",
                "verbose_name_plural": "milestones and schedules",
            },
        ),
        migrations.CreateModel(
            name="Holdup",
            fields=[
                ("lane", models.TextField(primary_key=True, serialize=False)),
                ("reason", models.TextField()),
                ("subject", models.TextField()),
                (
                    "holders",
                    models.JSONField(
                        help_text="The first tasks in the way, each as its run's id, its own, and a name."
                    ),
                ),
                ("holder_count", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="LineageNews",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("namespace", models.TextField()),
                ("scenario", models.TextField()),
                ("key", models.TextField()),
                ("run_id", models.TextField()),
                ("sender", models.TextField()),
                ("happened_at", models.DateTimeField()),
                ("received_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="MissedTick",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tick", models.DateTimeField()),
                ("date", models.DateField()),
                ("iteration", models.TextField(blank=True)),
                ("key", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="NamedTask",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("label", models.TextField(help_text="A shorter name to show, if there is one.", null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Output",
            fields=[
                ("attempt_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("run_id", models.BigIntegerField(db_index=True)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Scenario",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("is_example", models.BooleanField(default=False)),
                (
                    "owners",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), db_default=[], default=list, size=None
                    ),
                ),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), db_default=[], default=list, size=None
                    ),
                ),
                (
                    "changed_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(),
                        help_text="When one of its runs was last written.",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("date", models.DateField(help_text="The processing date.", null=True)),
                ("date_given", models.BooleanField(help_text="If not, the date follows the start.")),
                ("iteration", models.TextField(null=True)),
                ("version", models.TextField(null=True)),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("finished", "Finished"),
                            ("error", "Error"),
                            ("cancelled", "Cancelled"),
                        ]
                    ),
                ),
                ("planned_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("observed_at", models.DateTimeField(help_text="When the source saw this state.", null=True)),
                ("heard_at", models.DateTimeField(help_text="The last sign of life from the source.")),
                (
                    "stale_at",
                    models.DateTimeField(
                        help_text="When this active, mirrored run stops counting as active.", null=True
                    ),
                ),
                (
                    "listed_at",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.comparison.Coalesce(
                            "started_at", "planned_at", "finished_at", "heard_at"
                        ),
                        output_field=models.DateTimeField(),
                    ),
                ),
                ("revision", models.IntegerField(help_text="Rises with every write.")),
                ("initiator", models.TextField(null=True)),
                ("source_system", models.TextField(null=True)),
                ("timezone", models.TextField(null=True)),
                (
                    "dispatched",
                    models.BooleanField(db_default=False, help_text="Run by this console, not mirrored."),
                ),
                ("dependencies_known", models.BooleanField()),
                (
                    "details",
                    models.JSONField(help_text="Limits, groups, connections and milestones.", null=True),
                ),
                ("task_count", models.IntegerField()),
                ("try_count", models.IntegerField()),
                ("task_states", models.JSONField(help_text="How many tasks are in each state.")),
                ("completed_count", models.IntegerField()),
                (
                    "success_count",
                    models.IntegerField(help_text="Successful attempts whose length is known."),
                ),
                ("success_seconds", models.FloatField()),
                ("retried", models.BooleanField(help_text="A task was tried again.")),
                (
                    "duration",
                    models.FloatField(
                        help_text="Seconds; set when the run ends, like the next two.", null=True
                    ),
                ),
                ("processing_time", models.FloatField(null=True)),
                ("busy_time", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=250)),
                (
                    "kind",
                    models.TextField(
                        choices=[
                            ("airflow", "Airflow"),
                            ("sync", "Airflow, by the sync command"),
                            ("openlineage", "OpenLineage"),
                        ],
                        default="airflow",
                    ),
                ),
                (
                    "active",
                    models.BooleanField(
                        default=True, help_text="It is followed, and its silence is a fault."
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        help_text="Of Airflow's API server, such as https://airflow.example.com.",
                        max_length=1000,
                        verbose_name="address",
                    ),
                ),
                (
                    "public_url",
                    models.CharField(
                        blank=True,
                        help_text="For links, if it is another.",
                        max_length=1000,
                        verbose_name="address in a browser",
                    ),
                ),
                (
                    "credentials",
                    models.CharField(
                        default="AIRFLOW",
                        help_text="With AIRFLOW, the server reads AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or AIRFLOW_TOKEN, from its environment. Give each Airflow its own, such as AIRFLOW_TEST.",
                        max_length=60,
                        verbose_name="prefix of its variables",
                    ),
                ),
                ("namespace", models.CharField(default="default", max_length=250)),
                (
                    "dags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=250),
                        blank=True,
                        default=list,
                        help_text="Separated by commas; * stands for anything. Empty means all.",
                        size=None,
                        verbose_name="DAGs",
                    ),
                ),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=250),
                        blank=True,
                        default=list,
                        help_text="Only DAGs with one of these.",
                        size=None,
                    ),
                ),
                (
                    "since",
                    models.DateTimeField(
                        blank=True,
                        help_text="Empty reads every run that Airflow has.",
                        null=True,
                        verbose_name="history since",
                    ),
                ),
                (
                    "poll_seconds",
                    models.PositiveSmallIntegerField(default=2, verbose_name="seconds between polls"),
                ),
                (
                    "silent_minutes",
                    models.PositiveIntegerField(
                        default=2,
                        help_text="Of silence. The Dashboard then says so.",
                        verbose_name="stale after minutes",
                    ),
                ),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "contacted_at",
                    models.DateTimeField(help_text="Its last answer, or its last event.", null=True),
                ),
                (
                    "current_as_of",
                    models.DateTimeField(help_text="We have all that happened before this.", null=True),
                ),
                (
                    "delay",
                    models.FloatField(help_text="Seconds that its last event took to get here.", null=True),
                ),
                ("requests", models.IntegerField(help_text="Of the last poll.", null=True)),
                (
                    "watermark",
                    models.DateTimeField(help_text="`current_as_of`, by Airflow's clock.", null=True),
                ),
                (
                    "history_until",
                    models.DateTimeField(help_text="Runs planned after this have been read.", null=True),
                ),
                ("history_read", models.BooleanField(default=False)),
                ("failing", models.BooleanField(default=False)),
                ("error", models.TextField(blank=True)),
                ("error_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.IntegerField(help_text="Its place in the run's document.")),
                (
                    "state",
                    models.TextField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("finished", "Finished"),
                            ("warning", "Warning"),
                            ("skipped", "Skipped"),
                            ("error", "Error"),
                            ("held", "Held"),
                            ("resolved", "Resolved"),
                            ("cancelled", "Cancelled"),
                        ]
                    ),
                ),
                ("observed_at", models.DateTimeField(null=True)),
                (
                    "parents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(),
                        help_text="The named tasks that it comes after.",
                        size=None,
                    ),
                ),
                ("group", models.TextField(null=True)),
                ("connection", models.TextField(null=True)),
                ("weight", models.FloatField()),
                ("priority", models.IntegerField()),
                ("retry_limit", models.IntegerField()),
                ("retryable", models.BooleanField()),
                ("backoff_seconds", models.IntegerField(null=True)),
                (
                    "details",
                    models.JSONField(
                        help_text="The rarer levers, holds, and the time of a resolution.", null=True
                    ),
                ),
                ("level", models.IntegerField(help_text="The longest chain from a root.")),
                ("total_parents", models.IntegerField()),
                ("completed_parents", models.IntegerField()),
                (
                    "blocked",
                    models.BooleanField(
                        help_text="It waits below a task that failed for good or was cancelled."
                    ),
                ),
                ("try_count", models.IntegerField()),
                ("failed", models.BooleanField(help_text="It is in error, or an attempt of it failed.")),
                ("timed_out", models.BooleanField()),
                ("started_at", models.DateTimeField(help_text="Of its first attempt.", null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("last_attempted_at", models.DateTimeField(null=True)),
                ("last_failure_at", models.DateTimeField(null=True)),
                (
                    "last_duration",
                    models.FloatField(
                        help_text="Seconds of its last attempt, once that has ended.", null=True
                    ),
                ),
                (
                    "critical_seconds",
                    models.FloatField(
                        help_text="Its retry and work on the critical path of its run, once that has ended.",
                        null=True,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UnreadRun",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("scenario", models.TextField()),
                ("key", models.TextField()),
                ("error", models.TextField()),
                ("failures", models.IntegerField(default=1)),
                ("failed_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="LineageFact",
            fields=[
                ("digest", models.UUIDField(primary_key=True, serialize=False)),
                ("namespace", models.TextField()),
                ("scenario", models.TextField()),
                ("key", models.TextField()),
                ("run_id", models.TextField(help_text="OpenLineage's.")),
                (
                    "scope",
                    models.TextField(
                        help_text="The names that its sender chose. Ids mean the same only within one."
                    ),
                ),
                ("first_at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("data", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["key", "scenario"], name="fact_of_run"),
                    models.Index(fields=["run_id"], name="fact_by_run_id"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Milestone",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=250)),
                (
                    "tasks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                (
                    "deadline",
                    models.CharField(
                        blank=True,
                        help_text="The first such time after the planned start, days later (06:00+1d), or a span from it.",
                        max_length=30,
                        verbose_name="deadline: 06:00 or +90m",
                    ),
                ),
                (
                    "expectation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="milestones",
                        to="monitor.expectation",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Program",
            fields=[
                (
                    "scenario",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="program",
                        serialize=False,
                        to="monitor.scenario",
                    ),
                ),
                ("version", models.IntegerField(help_text="The one that new runs get.")),
                ("schedule", models.TextField(blank=True)),
                ("timezone", models.TextField()),
                ("catch_up", models.BooleanField()),
                (
                    "connections",
                    models.JSONField(help_text="Those that it uses, each as it declares it, or null."),
                ),
                ("next_tick", models.DateTimeField(null=True)),
                ("paused", models.BooleanField(default=False)),
            ],
        ),
        migrations.AddConstraint(
            model_name="scenario",
            constraint=models.UniqueConstraint(fields=("name", "namespace"), name="scenario_name"),
        ),
        migrations.AddField(
            model_name="namedtask",
            name="scenario",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="named_tasks",
                to="monitor.scenario",
            ),
        ),
        migrations.AddField(
            model_name="missedtick",
            name="scenario",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="missed_ticks",
                to="monitor.scenario",
            ),
        ),
        migrations.AddField(
            model_name="expectation",
            name="scenario",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="expectation", to="monitor.scenario"
            ),
        ),
        migrations.AddField(
            model_name="definition",
            name="scenario",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="definitions",
                to="monitor.scenario",
            ),
        ),
        migrations.AddField(
            model_name="capacity",
            name="scenario",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="capacities",
                to="monitor.scenario",
            ),
        ),
        migrations.AddField(
            model_name="action",
            name="scenario",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="actions",
                to="monitor.scenario",
            ),
        ),
        migrations.CreateModel(
            name="RunSummary",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="summary",
                        serialize=False,
                        to="monitor.run",
                    ),
                ),
                ("timings", models.BinaryField()),
                ("spans", models.BinaryField()),
                ("layout", models.JSONField(help_text="The places that the spans refer to, and the limits.")),
                ("handover", models.FloatField()),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="scenario",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="runs",
                to="monitor.scenario",
            ),
        ),
        migrations.AddConstraint(
            model_name="source",
            constraint=models.UniqueConstraint(fields=("name", "kind"), name="source_name"),
        ),
        migrations.AddField(
            model_name="task",
            name="named_task",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="tasks",
                to="monitor.namedtask",
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="tasks",
                to="monitor.run",
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="task",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="attempts",
                to="monitor.task",
            ),
        ),
        migrations.AddField(
            model_name="unreadrun",
            name="source",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="unread",
                to="monitor.source",
            ),
        ),
        migrations.AlterUniqueTogether(
            name="milestone",
            unique_together={("expectation", "name")},
        ),
        migrations.AddConstraint(
            model_name="namedtask",
            constraint=models.UniqueConstraint(fields=("name", "scenario"), name="named_task_name"),
        ),
        migrations.AddConstraint(
            model_name="missedtick",
            constraint=models.UniqueConstraint(fields=("scenario", "tick"), name="missed_once"),
        ),
        migrations.AddConstraint(
            model_name="definition",
            constraint=models.UniqueConstraint(fields=("scenario", "version"), name="definition_version"),
        ),
        migrations.AddConstraint(
            model_name="capacity",
            constraint=models.UniqueConstraint(
                fields=("scenario", "scope", "name"), name="capacity_in_scenario"
            ),
        ),
        migrations.AddConstraint(
            model_name="capacity",
            constraint=models.UniqueConstraint(
                condition=models.Q(("scenario", None)), fields=("scope", "name"), name="capacity_shared"
            ),
        ),
        migrations.AddConstraint(
            model_name="capacity",
            constraint=models.CheckConstraint(
                condition=models.Q(("limit__gte", 1), ("load__gt", 0)), name="capacity_positive"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["listed_at", "id"], name="run_by_time"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["scenario", "listed_at", "id"], name="run_of_scenario_by_time"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["key"], name="run_by_key", opclasses=["text_pattern_ops"]),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["finished_at"], name="run_by_end"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                django.db.models.functions.comparison.Coalesce(
                    "stale_at",
                    django.db.models.expressions.RawSQL("'infinity'", ()),
                    output_field=models.DateTimeField(),
                ),
                condition=models.Q(("state__in", ("waiting", "running"))),
                name="run_active",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("dispatched", True), ("state__in", ("waiting", "running", "error"))),
                fields=["scenario", "date"],
                name="run_open_dispatched",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(
                    ("try_count__gt", models.F("success_count")),
                    ("task_states__has_key", "error"),
                    _connector="OR",
                ),
                fields=["listed_at"],
                name="run_with_failures",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["date"], name="run_by_date"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                models.OrderBy(models.F("duration"), descending=True, nulls_last=True), name="run_by_duration"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("iteration__isnull", False)),
                fields=["iteration"],
                name="run_by_iteration",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("state", "finished"), _negated=True),
                fields=["state", "listed_at"],
                name="run_unfinished",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("scenario", "key"), name="run_key"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("state__in", ("waiting", "running", "finished", "error", "cancelled"))),
                name="run_state",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("finished_at__gte", models.F("started_at"))), name="run_ends_after_start"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["named_task", "run"], name="task_history"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("state", "finished"), _negated=True),
                fields=["state", "id"],
                name="task_unfinished",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("failed", True)), fields=["run"], name="task_failed"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("run", "named_task"), name="task_once_in_run"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "state__in",
                        (
                            "waiting",
                            "running",
                            "finished",
                            "warning",
                            "skipped",
                            "error",
                            "held",
                            "resolved",
                            "cancelled",
                        ),
                    )
                ),
                name="task_state",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.CheckConstraint(
                condition=models.Q(("completed_parents__lte", models.F("total_parents"))), name="task_parents"
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=models.Index(
                condition=models.Q(("outcome__in", ["warning", "error", "timeout", "lost", "cancelled"])),
                fields=["outcome", "id"],
                name="attempt_unsuccessful",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("task", "number"), name="attempt_number"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("outcome__in", ("finished", "warning", "error", "timeout", "lost", "cancelled"))
                ),
                name="attempt_outcome",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(("finished_at", None), ("outcome__isnull", False), _connector="OR"),
                name="attempt_ends_with_outcome",
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.CheckConstraint(
                condition=models.Q(("finished_at__gte", models.F("started_at"))),
                name="attempt_ends_after_start",
            ),
        ),
        migrations.AddConstraint(
            model_name="unreadrun",
            constraint=models.UniqueConstraint(fields=("source", "scenario", "key"), name="unread_run"),
        ),
    ]
