"""A scheduler's URL and credentials. The secrets live only in the environment."""

import os
import re
from dataclasses import dataclass, field

import httpx

from monitor.lib.refusals import Refusal


@dataclass(frozen=True, slots=True)
class Credentials:
    prefix: str
    username: str = ""
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)

    @property
    def are_given(self) -> bool:
        return bool(self.token or (self.username and self.password))

    @property
    def how_to_give(self) -> str:
        it = self.prefix
        return f"set {it}_USERNAME and {it}_PASSWORD, or {it}_TOKEN, in the environment"


def credentials_for(url: str, prefix: str) -> Credentials:
    username, password, token, bound_to = (
        os.environ.get(f"{prefix}_{name}", "") for name in ("USERNAME", "PASSWORD", "TOKEN", "URL")
    )
    if bound_to and origin(checked_url(bound_to, f"{prefix}_URL")) != origin(url):
        raise Refusal(f"{prefix}_URL names another server, so the credentials {prefix}_* are not sent here")
    if not re.fullmatch(r"[!-~]*", token.strip()):
        raise Refusal(f"{prefix}_TOKEN should be the token alone, with no space in it")
    return Credentials(prefix, username, password, token.strip())


def checked_url(text: str, what: str, example: str = "https://example.com") -> str:
    """Never quotes the URL, which may hold a password."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise Refusal("leave the user and password out of the URL: they come from the environment")
    if (
        url.scheme not in ("http", "https")
        or not url.host
        or url.query
        or url.fragment
        or (url.port or 0) > 65535
    ):
        raise Refusal(f"{what} should look like {example}")
    return str(url).rstrip("/")


def origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port
