"""Reads Prefect's REST API. Its lists are POSTs, which change nothing."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from urllib.parse import parse_qs, urlsplit

from monitor.lib.refusals import Refusal
from monitor.sources.base import NotSignedIn, Pause
from monitor.sources.credentials import Credentials
from monitor.sources.http import Api, Model, NotFound
from monitor.sources.prefect.replies import Event, Events

PAGE = 200


class Client(Api):
    title, what_it_is = "Prefect", "Prefect's server"

    def __init__(
        self, url: str, credentials: Credentials, pause: Pause = lambda _: None, patience: float | None = None
    ):
        """The URL of a workspace in Prefect Cloud has /api in its middle."""
        super().__init__(url if "/api/" in url else f"{url}/api", credentials, pause, patience)

    def check_it_answers(self) -> None:
        self._ask("GET", "/health")

    def check_version(self) -> None:
        try:
            version = self._ask("GET", "/admin/version")
        except NotFound:
            return  # as in Prefect Cloud
        if isinstance(version, str) and version.startswith(("0.", "1.", "2.")):
            raise NotSignedIn(f"this is Prefect {version[:20]}, and it takes Prefect 3")

    def listed(self, model: type[Model], path: str, **query: str) -> list[Model]:
        return [self.parsed(model, it) for it in self._rows(self._ask("GET", path, params=query), path)]

    def rows(self, what: str, **wanted: object) -> Iterator[dict[str, Any]]:
        offset, path = 0, f"/{what}/filter"
        while True:
            body = _in_json(wanted | {"limit": PAGE, "offset": offset})
            try:
                yield from (rows := self._rows(self._ask("POST", path, json=body), path))
            except NotFound:
                raise NotSignedIn(
                    f"there is no /api{path} at this URL; is it that of {self.what_it_is}?"
                ) from None
            if len(rows) < PAGE:
                return
            offset += len(rows)

    def each(self, model: type[Model], what: str, **wanted: object) -> Iterator[Model]:
        return (self.parsed(model, it) for it in self.rows(what, **wanted))

    def events(self, **wanted: object) -> Iterator[Event]:
        page = self.parsed(Events, self._ask("POST", "/events/filter", json=_in_json({"filter": wanted})))
        yield from page.events
        while page.next_page and page.events:
            # That URL has the host by which the server knows itself, where our credentials must not go.
            query = parse_qs(urlsplit(page.next_page).query)
            page = self.parsed(Events, self._ask("GET", "/events/filter/next", params=query))
            yield from page.events

    def _ask(self, method: str, path: str, **options: Any) -> Any:
        reply = self._send(method, path, **options)
        if reply.status_code in (401, 403):
            raise self._not_signed_in(reply)
        if not reply.is_success:
            raise self._refusal(reply, path)
        return self._json(reply)

    def _rows(self, body: object, path: str) -> list[dict[str, Any]]:
        if not isinstance(body, list) or not all(isinstance(it, dict) for it in body):
            raise Refusal(f"the reply for {path} is no list; is this the URL of {self.what_it_is}?")
        return body


def any_of(values: object) -> dict[str, object]:
    return {"any_": values}


def _in_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_json(it) for key, it in value.items() if it is not None}
    return value.isoformat() if isinstance(value, datetime) else value
