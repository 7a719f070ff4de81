from django.db import migrations


class Migration(migrations.Migration):
    """Stored advice has the mean saving of several runs. It is worked out again when it is asked for."""

    dependencies = [("analytics", "0008_effects")]

    operations = [migrations.RunSQL("DELETE FROM analytics_storedadvice", migrations.RunSQL.noop)]
