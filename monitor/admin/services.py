from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from monitor.admin.runs import ReadOnlyAdmin
from monitor.lib.wording import duration
from monitor.models import Heartbeat


@admin.register(Heartbeat)
class HeartbeatAdmin(ReadOnlyAdmin):
    list_display = ("name", "status", "last_sign_of_life", "process", "failures", "error")
    list_display_links = None
    ordering = ("name", "-active", "process")  # type: ignore[assignment]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Heartbeat]:
        """One that is only expected shows once, and only while no process runs it."""
        firsts = Heartbeat.objects.order_by("name", "-stuck_after", "id").distinct("name").values("id")
        return super().get_queryset(request).filter(Q(stuck_after__gt=0) | Q(id__in=firsts))

    def last_sign_of_life(self, heartbeat: Heartbeat) -> str | None:
        return f"{duration(round(heartbeat.age))} ago" if heartbeat.stuck_after else None
