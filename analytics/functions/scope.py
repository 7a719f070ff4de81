from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone


@dataclass(frozen=True, slots=True)
class Scope:
    """Which runs a figure is about. None means all."""

    namespace: str | None = None
    name: str | None = None
    version: str | None = None
    hours: int = 24

    @property
    def since(self) -> datetime:
        return timezone.now() - timedelta(hours=self.hours)

    @property
    def filters(self) -> tuple[str | None, str | None, str | None]:
        return self.namespace, self.name, self.version
