"""Asks a scheduler's API, tries again, and says what went wrong without giving away a secret."""

import json
import time
from base64 import b64encode
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from monitor.documents.values import clean_message
from monitor.lib.refusals import Refusal
from monitor.sources.base import NotSignedIn, Pause, Unavailable
from monitor.sources.credentials import Credentials

TIMEOUT_SECONDS = 20.0
RETRY_PAUSES, MOST_THROTTLED, LONGEST_PAUSE = (0.25, 1.0), 20, 900

Model = TypeVar("Model", bound=BaseModel)


class Forbidden(Refusal):
    pass


class NotFound(Refusal):
    pass


class Api:
    title: ClassVar[str]
    what_it_is: ClassVar[str]  # as in "is this the URL of …?"

    def __init__(
        self, url: str, credentials: Credentials, pause: Pause = time.sleep, patience: float | None = None
    ):
        """`pause` is called before each request, mostly with 0. With `patience`, nothing is tried twice."""
        self.requests = 0
        self.clock = datetime.now(UTC)  # the scheduler's, no later than its last reply
        self.answered_at: datetime | None = None
        self._credentials, self._token = credentials, credentials.token
        self._pause, self._patience = pause, patience
        # No redirect is followed, and no proxy sees plain HTTP: either would take the credentials elsewhere.
        self._http = httpx.Client(
            base_url=url, timeout=patience or TIMEOUT_SECONDS, trust_env=url.startswith("https:")
        )

    @classmethod
    def parsed(cls, model: type[Model], raw: object) -> Model:
        try:
            return model.model_validate(raw)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "it"
            raise Refusal(
                f"{cls.title}'s reply is not as expected: {place}: {problem['msg'].lower()}"
            ) from None

    def close(self) -> None:
        self._http.close()

    def check_it_answers(self) -> None:
        """After one request has failed, this tells whether the fault was that request's alone."""
        raise NotImplementedError

    def _headers(self) -> dict[str, str]:
        if self._token:
            return {"Authorization": f"Bearer {self._token}"}
        return {"Authorization": f"Basic {self._basic}"} if self._credentials.are_given else {}

    @property
    def _basic(self) -> str:
        return b64encode(f"{self._credentials.username}:{self._credentials.password}".encode()).decode()

    def _not_signed_in(self, reply: httpx.Response) -> NotSignedIn:
        it = self._credentials
        if not it.are_given:
            return NotSignedIn(f"{self.title} asks for credentials ({reply.status_code}); {it.how_to_give}")
        which = f"{it.prefix}_TOKEN" if it.token else f"{it.prefix}_USERNAME and {it.prefix}_PASSWORD"
        return NotSignedIn(f"{self.title} rejects {which} ({reply.status_code})")

    def _refusal(self, reply: httpx.Response, path: str) -> Refusal:
        problem = {403: Forbidden, 404: NotFound}.get(reply.status_code, Refusal)
        return problem(f"{self.title} answers {reply.status_code}{self._detail(reply)} for {path}")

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

    def _send_once(
        self, method: str, path: str, streamed: bool = False, accept: str = "", **options: Any
    ) -> httpx.Response:
        self.requests += 1
        headers = self._headers() | ({"Accept": accept} if accept else {})
        request, began = self._http.build_request(method, path, headers=headers, **options), datetime.now(UTC)
        try:
            reply = self._http.send(request, stream=streamed)
            if not reply.is_success:
                reply.read()
        except httpx.TimeoutException:
            seconds = request.extensions["timeout"]["read"]
            raise Unavailable(f"{self.title} did not answer within {seconds:g} s") from None
        except httpx.HTTPError as error:
            raise Unavailable(f"cannot reach {self.title}: {self._without_secrets(str(error))}") from None
        self.answered_at = datetime.now(UTC)
        self.clock = (_moment(reply.headers.get("date")) or self.answered_at) - (self.answered_at - began)
        if reply.status_code in (408, 429) or reply.is_server_error:
            raise Unavailable(
                f"{self.title} answers {reply.status_code} {reply.reason_phrase}", self._asked_pause(reply)
            )
        if reply.is_redirect:
            target = self._without_secrets(reply.headers.get("location", "").partition("?")[0])
            raise NotSignedIn(f"this URL redirects to {target}; give the URL of {self.title} itself")
        return reply

    def _asked_pause(self, reply: httpx.Response) -> float:
        asked = reply.headers.get("retry-after", "")
        until = _moment(asked)
        seconds = (until - self.clock).total_seconds() if until else int(asked) if asked.isdecimal() else 0
        return min(max(seconds, reply.status_code == 429), LONGEST_PAUSE)

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return json.loads(reply.content)
        except ValueError:
            return None

    def _object(self, reply: httpx.Response) -> dict[str, Any]:
        if not isinstance(body := self._json(reply), dict):
            raise Refusal(f"the reply is not JSON; is this the URL of {self.what_it_is}?")
        return body

    def _detail(self, reply: httpx.Response) -> str:
        detail = body.get("detail") if isinstance(body := self._json(reply), dict) else None
        return f" ({self._without_secrets(detail)})" if isinstance(detail, str) else ""

    def _without_secrets(self, text: str) -> str:
        it = self._credentials
        for secret in filter(None, (self._token, it.token, it.password and self._basic, it.password)):
            text = text.replace(secret, "…")
        return str(clean_message(text[:300]))


def _moment(header: str | None) -> datetime | None:
    try:
        return parsedate_to_datetime(header or "").replace(tzinfo=UTC)
    except ValueError:
        return None
