"""A delivery is now a milestone at its deadline, so the sending of an alert gives up that name."""

from django.db import migrations, models

alert = models.ForeignKey("analytics.alert", models.CASCADE, related_name="notifications")
receiver = models.ForeignKey("analytics.receiver", models.CASCADE, related_name="notifications")
rename = migrations.RenameModel("Delivery", "Notification")


class Migration(migrations.Migration):
    dependencies = [("analytics", "0004_services")]
    operations = [
        migrations.SeparateDatabaseAndState([rename], [rename]),  # which leaves its content type alone
        migrations.RenameIndex("notification", new_name="notification_due", old_name="delivery_due"),
        migrations.AlterField("notification", "alert", alert),
        migrations.AlterField("notification", "receiver", receiver),
    ]
