"""Reads Airflow's REST API: finds out its version, signs in, and pages. Callers speak that of Airflow 3."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import httpx

from monitor.lib.refusals import Refusal
from monitor.sources.airflow import version_2
from monitor.sources.base import NotSignedIn, Unavailable
from monitor.sources.http import Api, NotFound

PAGE = 100
LONGEST_TAIL = 4_000_000  # bytes; each line of a log comes with 400 of its own


def api(*steps: object) -> str:
    return "/api/v2/" + "/".join(quote(str(step), safe="") for step in steps)


FOR_ANY_VIEWER = api("dags"), api("dags", "~", "dagRuns")


class Client(Api):
    title, what_it_is = "Airflow", "Airflow's API server"
    is_version_2 = _is_version_known = False

    @property
    def prefix(self) -> str:
        return self._credentials.prefix

    def check_it_answers(self) -> None:
        with suppress(NotFound):
            self.get(api("version"))

    def get(self, path: str, **query: Any) -> dict[str, Any]:
        query = {
            name: f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z" if isinstance(value, datetime) else value
            for name, value in query.items()
            if value is not None
        }

        def ask() -> httpx.Response:
            own_path, own_query = self._in_its_words(path, query)
            return self._send("GET", own_path, params=own_query)

        reply = self._signed(path, ask)
        if self.is_version_2 and reply.headers.get("content-type", "").startswith("text/plain"):  # a log
            return {"content": reply.text.splitlines()}
        body = self._object(reply)
        return version_2.reply(path, body, self.clock) if self.is_version_2 else body

    def tail(self, path: str, seconds: float, **query: Any) -> tuple[bytes, bool]:
        """The end of a reply of lines, and whether more came before it. It is asked for only once."""

        def ask() -> httpx.Response:
            own_path, own_query = self._in_its_words(path, query)
            accept = "text/plain" if self.is_version_2 else "application/x-ndjson"
            return self._send_once("GET", own_path, True, accept, params=own_query, timeout=seconds)

        self._pause(0)
        until, kept, total = time.monotonic() + seconds, bytearray(), 0
        try:
            with closing(self._signed(path, ask)) as reply:
                for chunk in reply.iter_bytes():
                    if time.monotonic() > until:
                        raise httpx.ReadTimeout("")
                    kept += chunk
                    total += len(chunk)
                    del kept[:-LONGEST_TAIL]
        except httpx.HTTPError:
            raise Unavailable(f"Airflow did not send the whole log within {seconds:g} s") from None
        return bytes(kept), total > len(kept)

    def rows(self, path: str, listed_as: str, **query: Any) -> Iterator[dict[str, Any]]:
        """By cursor where the list has one. A page may be shorter than was asked for."""
        position: dict[str, Any] = {"cursor": ""}
        received = 0
        while True:
            page = self.get(path, limit=PAGE, **query, **position)
            rows = page.get(listed_as)
            if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
                raise Refusal(f"Airflow's reply for {path} has no list of {listed_as}")
            yield from rows
            received += len(rows)
            if rows and page.get("next_cursor") not in (None, position.get("cursor")):
                position = {"cursor": page["next_cursor"]}
            elif rows and not position.get("cursor") and received < (page.get("total_entries") or 0):
                position = {"offset": received}
            else:
                return

    def _in_its_words(self, path: str, query: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return version_2.request(path, query) if self.is_version_2 else (path, query)

    def _headers(self) -> dict[str, str]:
        """Airflow 3 takes the password only to give a token."""
        return super()._headers() if self._token or self.is_version_2 else {}

    def _signed(self, path: str, ask: Callable[[], httpx.Response]) -> httpx.Response:
        if not self._credentials.are_given:
            raise NotSignedIn(self._credentials.how_to_give)
        if not (self._token or self.is_version_2):
            self._sign_in()
        reply = ask()
        if reply.status_code == 404 and self._has_another_version(path):
            return self._signed(path, ask)
        if self.is_version_2:
            if reply.status_code == 401 or (reply.status_code == 403 and path in FOR_ANY_VIEWER):
                raise NotSignedIn(f"{self._not_signed_in(reply)}. {version_2.WHY_REJECTED}")
        elif _rejects_the_token(reply) and self._credentials.password:
            self._sign_in()
            reply = ask()
        if _rejects_the_token(reply):
            raise NotSignedIn(
                f"Airflow rejects the token{self._detail(reply)}; set a new one,"
                f" or {self.prefix}_USERNAME and {self.prefix}_PASSWORD, which last"
            )
        if not reply.is_success:
            raise self._refusal(reply, self._in_its_words(path, {})[0])
        self._is_version_known = True
        return reply

    def _has_another_version(self, missing_path: str) -> bool:
        """It is asked when something is missing that should not be. It may have been upgraded meanwhile."""
        if self._is_version_known and missing_path not in FOR_ANY_VIEWER:
            return False
        was_2, reply = self.is_version_2, self._send("GET", "/api/v1/version")
        version = (
            body.get("version") if reply.is_success and isinstance(body := self._json(reply), dict) else None
        )
        if version:
            version_2.check_version(str(version)[:20])
        self.is_version_2 = bool(version) or reply.status_code in (401, 403)
        return self.is_version_2 != was_2

    def _sign_in(self) -> None:
        it, self._token = self._credentials, ""
        reply = self._send("POST", "/auth/token", json={"username": it.username, "password": it.password})
        # This reply may repeat the password, so nothing of it is shown.
        if reply.status_code in (404, 405):
            if self._has_another_version(FOR_ANY_VIEWER[0]):
                return
            raise NotSignedIn(
                "there is neither /auth/token nor /api/v1 at this URL;"
                " is it that of Airflow's API server, or of its webserver in Airflow 2?"
            )
        if not reply.is_success:
            raise NotSignedIn(
                f"Airflow rejects {it.prefix}_USERNAME and {it.prefix}_PASSWORD ({reply.status_code})"
            )
        self._token = str(self._object(reply).get("access_token", ""))


parsed = Client.parsed


def _rejects_the_token(reply: httpx.Response) -> bool:
    """After a restart with another key, a token that was good is "invalid", with 403."""
    return reply.status_code == 401 or (reply.status_code == 403 and "JWT" in reply.text)
