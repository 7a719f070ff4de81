"""Django's sessions in the database. Every request reads one."""

from datetime import datetime
from typing import Any

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from monitor.lib.composed import composed_once


@composed_once
def _unexpired(key: str, now: datetime) -> QuerySet[Session]:
    return Session.objects.filter(session_key=key, expire_date__gt=now)


class SessionStore(db.SessionStore):  # a session is signed with the name of this class
    def _validate_session_key(self, key: str | None) -> bool:
        """A cookie may hold a NUL, which the database would refuse."""
        return bool(key and len(key) >= 8 and key.isalnum())

    def load(self) -> dict[str, Any]:
        for it in _unexpired(self.session_key, timezone.now()) if self.session_key else ():
            return self.decode(it.session_data)
        self._session_key = None
        return {}
