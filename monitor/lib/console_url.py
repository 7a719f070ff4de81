"""Where the console answers, for the links that commands print and that alerts carry."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from django.conf import settings
from django.urls import reverse

from monitor.lib.home import make_home
from monitor.lib.terminal import command_name

DEFAULT_URL = "http://127.0.0.1:8000"


def console_url() -> str | None:
    """Where the console answers, if we know that it does."""
    if settings.TASKER_URL:
        return str(settings.TASKER_URL)
    with _url_file() as noted:
        try:
            fcntl.flock(noted, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:  # a server holds it
            noted.seek(0)
            return noted.read()
    return None


def link(page: str) -> str:
    return (console_url() or DEFAULT_URL) + page


def how_to_open(run_id: int) -> str:
    page = link(reverse(settings.RUN_PAGE, args=[run_id]))
    start = "Open" if console_url() else f"Start `{command_name()} serve` and open"
    return f"{start} {page}, or run `{command_name()} explain {run_id}`."


@contextmanager
def url_noted(url: str) -> Iterator[None]:
    with _url_file() as noted:
        fcntl.flock(noted, fcntl.LOCK_SH)
        noted.truncate(0)
        print(url, end="", file=noted, flush=True)
        yield


def _url_file() -> TextIO:
    make_home(settings.TASKER_HOME)
    return Path(settings.TASKER_HOME, "address").open("a+")
