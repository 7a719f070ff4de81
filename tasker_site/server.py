"""Runs the console under uvicorn."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TextIO

import uvicorn
from django.conf import settings
from django.core.management.base import CommandParser
from django.db import connection
from django.urls import reverse
from uvicorn.supervisors import ChangeReload, Multiprocess

from monitor.refusals import Refusal
from monitor.store.write import apply_stale_setting
from tasker_site.accounts.roles import ensure_admin
from tasker_site.home import make_home
from tasker_site.supervision import dispatcher_beside
from tasker_site.terminal import command_name

DEFAULT_ADDRESS = "http://127.0.0.1:8000"
LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def add_address_options(parser: CommandParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")


def serve(listener: socket.socket, workers: int = 1, reload: bool = False, dispatching: bool = True) -> None:
    """Takes an open socket: a password that is printed only once must not be spent on a port in use."""
    config = uvicorn.Config(
        "tasker_site.asgi:application",
        workers=workers,
        reload=reload,
        log_level="info" if reload else "warning",
        lifespan="on",
        ws_max_size=1024,
        ws_per_message_deflate=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    import_module("tasker_site.asgi")  # prepares the static files, before anyone is told to come
    apply_stale_setting()
    host, port = listener.getsockname()[:2]
    address = f"http://{_in_address(LOOPBACK.get(host, host))}:{port}"
    with _address_noted(address), dispatcher_beside() if dispatching else nullcontext():
        _greet(settings.TASKER_URL or address)
        if reload:
            ChangeReload(config, target=uvicorn.Server(config).run, sockets=[listener]).run()
        elif workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run(sockets=[listener])


def console_address() -> str | None:
    """Where the console answers, if we know that it does."""
    if settings.TASKER_URL:
        return str(settings.TASKER_URL)
    with _address_file() as noted:
        try:
            fcntl.flock(noted, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:  # a server holds it
            noted.seek(0)
            return noted.read()
    return None


def how_to_open(run_id: int) -> str:
    address = console_address()
    page = (address or DEFAULT_ADDRESS) + reverse("run", args=[run_id])
    start = "Open" if address else f"Start `{command_name()} serve` and open"
    return f"{start} {page}, or run `{command_name()} explain {run_id}`."


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise Refusal(f"cannot listen on {host}:{port} ({error}); choose another --port or --host") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.set_inheritable(True)
    for name in {host, listener.getsockname()[0]}:
        _allow_host(_in_address(name))
    return listener


def _in_address(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _allow_host(host: str) -> None:
    settings.ALLOWED_HOSTS.append(host)
    os.environ["TASKER_ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)  # for worker processes


def _greet(address: str) -> None:
    if admin := ensure_admin():
        print("Sign in with these. The password is shown only this once.")
        print(f"  username: {admin[0]}\n  password: {admin[1]}")
    else:
        print(f"Lost your password? `{command_name()} changepassword admin` sets a new one.")
    connection.close()
    print(f"Tasker Console is at {address}/ (Ctrl-C stops it)", flush=True)


@contextmanager
def _address_noted(address: str) -> Iterator[None]:
    with _address_file() as noted:
        fcntl.flock(noted, fcntl.LOCK_SH)
        noted.truncate(0)
        print(address, end="", file=noted, flush=True)
        yield


def _address_file() -> TextIO:
    make_home(settings.TASKER_HOME)
    return Path(settings.TASKER_HOME, "address").open("a+")
