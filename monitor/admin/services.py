from django.contrib import admin

from monitor.admin.runs import ReadOnlyAdmin
from monitor.lib.wording import duration
from monitor.models import Heartbeat


@admin.register(Heartbeat)
class HeartbeatAdmin(ReadOnlyAdmin):
    list_display = ("name", "status", "last_sign_of_life", "process", "failures", "error")
    list_display_links = None
    ordering = ("name", "-active", "process")  # type: ignore[assignment]

    def last_sign_of_life(self, heartbeat: Heartbeat) -> str:
        return f"{duration(round(heartbeat.age))} ago"
