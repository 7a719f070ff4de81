"""Keeps a follower going through whatever fails on the other side: for `tasker sync`, and for `serve`."""

import logging
import time
from contextlib import closing
from datetime import datetime

from monitor.lib.backoff import backoff
from monitor.lib.locks import FOLLOWER_LOCK
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic
from monitor.models import Source
from monitor.services.service import Service
from monitor.sources import status
from monitor.sources.base import Follower, NotSignedIn, Pause, Stored, Unavailable
from monitor.sources.registry import FOLLOWERS

LONGEST_PAUSE, SIGN_IN_PAUSE = 15, 60  # trying a wrong password often can lock the account
MOST_FAILURES = 4
CHECK_SECONDS = 1

logger = logging.getLogger(__name__)


def sync_once(source: Source, stored: Stored, pause: Pause = time.sleep) -> None:
    """Gives up at once if the source never answered, and else after several failures in a row."""
    with closing(FOLLOWERS[source.system](source, pause, stored)) as follower:
        failures = 0
        while True:
            try:
                follower.poll()
                while not source.history_read:
                    follower.read_history(source.poll_seconds)
                    failures = 0
                return follower.retry_unread()
            except Refusal as error:
                failures += 1
                if not isinstance(error, Unavailable) or not follower.answered_at or failures > MOST_FAILURES:
                    status.record_error(source, error)
                    raise
                pause(backoff(failures, 1, LONGEST_PAUSE))


class SourceFollower(Service):
    """A source that fails is no failure of this service: the Sources page and its own alert tell of it."""

    def __init__(self, source: Source, stored: Stored = lambda _: None) -> None:
        super().__init__()
        self.name, self._source, self._stored = f"follower of {source}", source, stored
        self._follower: Follower | None = None
        self._refusals = 0

    def step(self) -> float:
        source = self._source
        try:
            self._follower = self._follower or FOLLOWERS[source.system](source, self.pause, self._stored)
            self._follower.poll()
            if not (is_read := source.history_read):
                self._follower.read_history(source.poll_seconds)
        except Refusal as error:
            if not self._refusals:
                logger.warning("%s: %s", source, error)
            self._refusals += 1
            answered_at = self._follower and self._follower.answered_at
            status.record_error(source, error, contacted_at=answered_at or source.contacted_at)
            cannot_sign_in = isinstance(error, NotSignedIn) or self._follower is None
            return SIGN_IN_PAUSE if cannot_sign_in else backoff(self._refusals, 1, LONGEST_PAUSE)
        self._refusals = 0
        return source.poll_seconds if is_read else 0

    def close(self) -> None:
        if self._follower:
            self._follower.close()
        self._follower = None


class Followers(Service):
    """Keeps a follower for each saved source, which starts afresh when an admin changes its source."""

    name, lock, topics = "follower of sources", FOLLOWER_LOCK, (Topic.SOURCES,)

    def __init__(self) -> None:
        super().__init__()
        self._followers: dict[tuple[int, datetime], Service] = {}

    def step(self) -> float:
        wanted = {(it.id, it.changed_at): it for it in Source.objects.filter(kind__in=FOLLOWERS, active=True)}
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
