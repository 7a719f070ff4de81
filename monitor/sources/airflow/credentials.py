"""Airflow's address and credentials. The secrets live only in the environment."""

import os
import re
from dataclasses import dataclass, field

import httpx

from monitor.lib.refusals import Refusal

PREFIX = re.compile(r"AIRFLOW(_[A-Z0-9]+)*")


@dataclass(frozen=True, slots=True)
class Credentials:
    prefix: str
    username: str = ""
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)


def credentials_for(url: str, prefix: str) -> Credentials:
    username, password, token, bound_to = (
        os.environ.get(f"{prefix}_{name}", "") for name in ("USERNAME", "PASSWORD", "TOKEN", "URL")
    )
    if bound_to and origin(checked_url(bound_to)) != origin(url):
        raise Refusal(f"{prefix}_URL names another server, so the credentials {prefix}_* are not sent here")
    if not (username and password) and not token.strip():
        raise Refusal(f"set {prefix}_USERNAME and {prefix}_PASSWORD, or {prefix}_TOKEN, in the environment")
    if not re.fullmatch(r"[!-~]*", token.strip()):
        raise Refusal(f"{prefix}_TOKEN should be the token alone, with no space in it")
    return Credentials(prefix, username, password, token.strip())


def checked_url(text: str) -> str:
    """Never quotes the address, which may hold a password."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise Refusal("leave the user and password out of the address: they come from the environment")
    if (
        url.scheme not in ("http", "https")
        or not url.host
        or url.query
        or url.fragment
        or (url.port or 0) > 65535
    ):
        raise Refusal("Airflow's address should look like https://airflow.example.com")
    return str(url).rstrip("/").removesuffix("/api/v2")


def origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port
