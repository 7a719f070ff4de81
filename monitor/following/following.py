"""Keeps a mirror going through whatever fails on the other side: for `tasker sync`, and for `serve`."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime

from monitor.following import status
from monitor.following.airflow import Mirror
from monitor.lib.backoff import backoff
from monitor.lib.locks import FOLLOWER_LOCK
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic
from monitor.models import Source
from monitor.services.service import Service
from monitor.sources.airflow.client import Client, NotSignedIn, Unavailable
from monitor.sources.airflow.credentials import credentials_for
from monitor.store.write import Receipt

LONGEST_PAUSE, SIGN_IN_PAUSE = 15, 60  # trying a wrong password often can lock the account
MOST_FAILURES = 4
CHECK_SECONDS = 1

Pause = Callable[[float], None]
Stored = Callable[[Receipt], None]

logger = logging.getLogger(__name__)


def sync_once(source: Source, stored: Stored, pause: Pause = time.sleep) -> None:
    """Gives up at once if Airflow never answered, and else after several failures in a row."""
    with closing(_mirror(source, stored, pause)) as mirror:
        failures = 0
        while True:
            try:
                mirror.poll()
                while not source.history_read:
                    mirror.read_history(source.poll_seconds)
                    failures = 0
                return mirror.retry_unread()
            except Refusal as error:
                failures += 1
                if (
                    not isinstance(error, Unavailable)
                    or not mirror.client.answered_at
                    or failures > MOST_FAILURES
                ):
                    status.record_error(source, error)
                    raise
                pause(backoff(failures, 1, LONGEST_PAUSE))


class SourceFollower(Service):
    """A source that fails is no failure of this service: the Sources page and its own alert tell of it."""

    def __init__(self, source: Source, stored: Stored = lambda _: None) -> None:
        super().__init__()
        self.name, self._source, self._stored = f"follower of {source}", source, stored
        self._mirror: Mirror | None = None
        self._refusals = 0

    def step(self) -> float:
        source = self._source
        try:
            self._mirror = self._mirror or _mirror(source, self._stored, self.pause)
            self._mirror.poll()
            if not (is_read := source.history_read):
                self._mirror.read_history(source.poll_seconds)
        except Refusal as error:
            if not self._refusals:
                logger.warning("%s: %s", source, error)
            self._refusals += 1
            answered_at = self._mirror and self._mirror.client.answered_at
            status.record_error(source, error, contacted_at=answered_at or source.contacted_at)
            cannot_sign_in = isinstance(error, NotSignedIn) or self._mirror is None
            return SIGN_IN_PAUSE if cannot_sign_in else backoff(self._refusals, 1, LONGEST_PAUSE)
        self._refusals = 0
        return source.poll_seconds if is_read else 0

    def close(self) -> None:
        if self._mirror:
            self._mirror.close()
        self._mirror = None


class Followers(Service):
    """Keeps a follower for each saved source, which starts afresh when an admin changes its source."""

    name, lock, topics = "follower of sources", FOLLOWER_LOCK, (Topic.SOURCES,)

    def __init__(self) -> None:
        super().__init__()
        self._followers: dict[tuple[int, datetime], Service] = {}

    def step(self) -> float:
        wanted = {(it.id, it.changed_at): it for it in Source.objects.filter(kind="airflow", active=True)}
        for key in self._followers.keys() - wanted:
            self._followers.pop(key).stop()
        for key in wanted.keys() - self._followers:
            self._followers[key] = SourceFollower(wanted[key])
            self._followers[key].start()
        return CHECK_SECONDS

    def children(self) -> list[Service]:
        return list(self._followers.values())

    def close(self) -> None:
        while self._followers:
            self._followers.popitem()[1].stop()


def _mirror(source: Source, stored: Stored, pause: Pause) -> Mirror:
    return Mirror(source, Client(source.url, credentials_for(source.url, source.credentials), pause), stored)
