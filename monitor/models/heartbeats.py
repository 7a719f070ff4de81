"""How the background services of every process are doing."""

from collections import defaultdict
from typing import Literal, get_args

from django.db import models
from django.db.models.expressions import RawSQL

Status = Literal["stuck", "failing", "working", "standing by", "not running"]  # the first says most
KEEPS_FAILING = 3  # times in a row
CONNECTED = """
SELECT pid FROM pg_stat_activity WHERE application_name = 'tasker services' AND datname = current_database()
"""


class Connected(models.Manager["Heartbeat"]):
    def get_queryset(self) -> models.QuerySet["Heartbeat"]:
        """Those of a process that has ended, or that came with a backup, do not count."""
        age = RawSQL("date_part('epoch', now() - at) + busy_for", (), models.FloatField())
        return super().get_queryset().filter(backend__in=RawSQL(CONNECTED, ())).annotate(age=age)  # type: ignore[no-redef]

    def by_service(self) -> dict[str, list["Heartbeat"]]:
        """The worst of each comes first."""
        found = defaultdict(list)
        for it in sorted(self.all(), key=lambda it: (it.name, get_args(Status).index(it.status), -it.age)):
            found[it.name].append(it)
        return found


class Heartbeat(models.Model):
    name = models.TextField("service")
    process = models.TextField()
    backend = models.IntegerField()
    active = models.BooleanField()
    failures = models.IntegerField("failures in a row")
    error = models.TextField("last error")
    at = models.DateTimeField()
    busy_for = models.FloatField()
    stuck_after = models.FloatField()
    age: float  # seconds since its last sign of life

    objects = Connected()

    class Meta:
        verbose_name = "background service"

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> Status:
        if not self.stuck_after:  # its process only expects it of another
            return "not running"
        if self.active and self.age > self.stuck_after:
            return "stuck"
        return "failing" if self.failures >= KEEPS_FAILING else "working" if self.active else "standing by"
