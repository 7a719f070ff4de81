from django.db import migrations

from monitor.functions.installing import install


class Migration(migrations.Migration):
    dependencies = [("monitor", "0001_initial")]

    operations = install(
        "tasker_status_v01",
        "tasker_readiness_v01",
        "tasker_active_runs_v01",
        "get_step_readiness_status_v01",
        "get_step_readiness_status_batch_v01",
        "get_task_execution_contexts_batch_v01",
        "get_task_execution_context_v01",
        "calculate_dependency_levels_v01",
    )
