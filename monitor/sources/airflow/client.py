"""Reads Airflow's REST API: signs in, pages, and says what went wrong without giving away a secret."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from monitor.documents.values import clean_message
from monitor.lib.refusals import Refusal
from monitor.sources.airflow.settings import Credentials
from monitor.sources.base import NotSignedIn, Unavailable

PAGE, TIMEOUT_SECONDS = 100, 20.0
LONGEST_TAIL = 4_000_000  # bytes; each line of a log comes with 400 of its own
RETRY_PAUSES, MOST_THROTTLED, LONGEST_PAUSE = (0.25, 1.0), 20, 900

Model = TypeVar("Model", bound=BaseModel)


class Forbidden(Refusal):
    pass


class NotFound(Refusal):
    pass


def api(*steps: object) -> str:
    return "/api/v2/" + "/".join(quote(str(step), safe="") for step in steps)


def parsed(model: type[Model], raw: object) -> Model:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "it"
        raise Refusal(f"Airflow's reply is not as expected: {place}: {problem['msg'].lower()}") from None


class Client:
    def __init__(
        self,
        url: str,
        credentials: Credentials,
        pause: Callable[[float], None] = time.sleep,
        patience: float | None = None,
    ):
        """`pause` is called before each request, mostly with 0. With `patience`, nothing is tried twice."""
        self._patience = patience
        self.requests = 0
        self.clock = datetime.now(UTC)  # Airflow's, no later than its last reply
        self.answered_at: datetime | None = None
        self._credentials, self._token, self._pause = credentials, credentials.token, pause
        # No redirect is followed, and no proxy sees plain HTTP: either would take the credentials elsewhere.
        self._http = httpx.Client(
            base_url=url, timeout=patience or TIMEOUT_SECONDS, trust_env=url.startswith("https:")
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> dict[str, Any]:
        query = {
            name: f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z" if isinstance(value, datetime) else value
            for name, value in query.items()
            if value is not None
        }
        return _body(self._signed(path, partial(self._send, "GET", path, params=query)))

    def tail(self, path: str, seconds: float, **query: Any) -> tuple[bytes, bool]:
        """The end of a reply of lines, and whether more came before it. It is asked for only once."""
        self._pause(0)
        ask = partial(self._send_once, "GET", path, streamed=True, params=query, timeout=seconds)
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

    def _signed(self, path: str, ask: Callable[[], httpx.Response]) -> httpx.Response:
        if not self._token:
            self._sign_in()
        reply = ask()
        if _rejects_the_token(reply) and self._credentials.password:
            self._sign_in()
            reply = ask()
        if _rejects_the_token(reply):
            prefix = self._credentials.prefix
            raise NotSignedIn(
                f"Airflow rejects the token{self._detail(reply)}; set a new one,"
                f" or {prefix}_USERNAME and {prefix}_PASSWORD, which last"
            )
        if not reply.is_success:
            problem = {403: Forbidden, 404: NotFound}.get(reply.status_code, Refusal)
            raise problem(f"Airflow answers {reply.status_code}{self._detail(reply)} for {path}")
        return reply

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

    def _sign_in(self) -> None:
        it, self._token = self._credentials, ""
        reply = self._send("POST", "/auth/token", json={"username": it.username, "password": it.password})
        # This reply may repeat the password, so nothing of it is shown.
        if reply.status_code in (404, 405):
            raise NotSignedIn(
                "there is no /auth/token at this address; is it that of Airflow 3's API server?"
            )
        if not reply.is_success:
            raise NotSignedIn(
                f"Airflow rejects {it.prefix}_USERNAME and {it.prefix}_PASSWORD ({reply.status_code})"
            )
        self._token = str(_body(reply).get("access_token", ""))

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Tries again on the spot, or a run that takes many requests might never get through."""
        pause, pauses, throttled = 0.0, iter(RETRY_PAUSES), 0
        while True:
            self._pause(pause)
            try:
                return self._send_once(method, path, **options)
            except Unavailable as error:
                throttled += bool(error.pause)
                if (
                    not (pause := error.pause or next(pauses, 0))
                    or throttled > MOST_THROTTLED
                    or self._patience
                ):
                    raise

    def _send_once(self, method: str, path: str, streamed: bool = False, **options: Any) -> httpx.Response:
        self.requests += 1
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        headers |= {"Accept": "application/x-ndjson"} if streamed else {}
        request, began = self._http.build_request(method, path, headers=headers, **options), datetime.now(UTC)
        try:
            reply = self._http.send(request, stream=streamed)
            if not reply.is_success:
                reply.read()
        except httpx.TimeoutException:
            raise Unavailable(
                f"Airflow did not answer within {request.extensions['timeout']['read']:g} s"
            ) from None
        except httpx.HTTPError as error:
            raise Unavailable(f"cannot reach Airflow: {self._without_secrets(str(error))}") from None
        self.answered_at = datetime.now(UTC)
        self.clock = (_moment(reply.headers.get("date")) or self.answered_at) - (self.answered_at - began)
        if reply.status_code in (408, 429) or reply.is_server_error:
            raise Unavailable(
                f"Airflow answers {reply.status_code} {reply.reason_phrase}", self._asked_pause(reply)
            )
        if reply.is_redirect:
            target = self._without_secrets(reply.headers.get("location", "").partition("?")[0])
            raise NotSignedIn(f"this address redirects to {target}; give the address of Airflow itself")
        return reply

    def _asked_pause(self, reply: httpx.Response) -> float:
        asked = reply.headers.get("retry-after", "")
        until = _moment(asked)
        seconds = (until - self.clock).total_seconds() if until else int(asked) if asked.isdecimal() else 0
        return min(max(seconds, reply.status_code == 429), LONGEST_PAUSE)

    def _detail(self, reply: httpx.Response) -> str:
        try:
            detail = _body(reply).get("detail")
        except Refusal:
            return ""
        return f" ({self._without_secrets(detail)})" if isinstance(detail, str) else ""

    def _without_secrets(self, text: str) -> str:
        for secret in filter(None, (self._token, self._credentials.token, self._credentials.password)):
            text = text.replace(secret, "…")
        return str(clean_message(text[:300]))


def _rejects_the_token(reply: httpx.Response) -> bool:
    """After a restart with another key, a token that was good is "invalid", with 403."""
    return reply.status_code == 401 or (reply.status_code == 403 and "JWT" in reply.text)


def _body(reply: httpx.Response) -> dict[str, Any]:
    try:
        body = json.loads(reply.content)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise Refusal("the reply is not JSON; is this the address of Airflow 3's API server?")
    return body


def _moment(header: str | None) -> datetime | None:
    try:
        return parsedate_to_datetime(header or "").replace(tzinfo=UTC)
    except ValueError:
        return None
