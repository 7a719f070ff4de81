from django.db import migrations

changes = [
    migrations.AlterModelTable("tally", "analytics_tally"),
    migrations.RenameModel("Tally", "StoredCounter"),
]


class Migration(migrations.Migration):
    dependencies = [("analytics", "0002_functions")]
    operations = [migrations.SeparateDatabaseAndState(state_operations=changes)]
