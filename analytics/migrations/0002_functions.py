from django.db import migrations

from monitor.functions.installing import install


class Migration(migrations.Migration):
    dependencies = [("analytics", "0001_initial"), ("monitor", "0002_functions")]

    operations = install(
        "tasker_percent_v01",
        "tasker_hours_v01",
        "tasker_iso_v01",
        "tasker_spread_v01",
        "tasker_runs_v01",
        "tasker_tasks_v01",
        "tasker_activity_version_v01",
        "tasker_limits_in_use_v01",
        "tasker_trends_v01",
        "tasker_try_counts_v01",
        "get_analytics_metrics_v01",
        "get_slowest_tasks_v01",
        "get_slowest_steps_v01",
        "function_based_analytics_metrics_v01",
        "function_based_slowest_tasks_v01",
        "function_based_slowest_steps_v01",
    )
