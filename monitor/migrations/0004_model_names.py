"""Only the classes are renamed. Their tables stay as they are."""

from django.db import migrations, models

applied = models.OneToOneField(
    "monitor.scenario", models.CASCADE, primary_key=True, related_name="applied", serialize=False
)
changes = [
    migrations.AlterModelTable("program", "monitor_program"),
    migrations.AlterModelTable("holdup", "monitor_holdup"),
    migrations.AlterModelTable("lineagenews", "monitor_lineagenews"),
    migrations.RenameModel("Program", "AppliedScenario"),
    migrations.RenameModel("Holdup", "QueueWait"),
    migrations.RenameModel("LineageNews", "PendingEvent"),
    migrations.AlterField("appliedscenario", "scenario", applied),
]


class Migration(migrations.Migration):
    dependencies = [("monitor", "0003_imports")]
    operations = [migrations.SeparateDatabaseAndState(state_operations=changes)]
