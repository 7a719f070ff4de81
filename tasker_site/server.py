"""Runs the console under uvicorn."""

import os
import socket
from importlib import import_module

import uvicorn
from django.conf import settings
from django.core.management.base import CommandParser
from django.db import connection
from uvicorn.supervisors import ChangeReload, Multiprocess

from monitor.accounts.roles import ensure_admin
from monitor.dispatch.leadership import DispatcherService
from monitor.dispatch.restored import is_paused
from monitor.lib.console_url import url_noted
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import command_name
from monitor.services.coordinator import running
from monitor.store.write import apply_stale_setting
from tasker_site import retention
from tasker_site.supervision import keepers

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
        forwarded_allow_ips=settings.TASKER_PROXY_ADDRESSES,
        timeout_graceful_shutdown=5,
    )
    import_module("tasker_site.asgi")  # prepares the static files, before anyone is told to come
    apply_stale_setting()
    retention.check_setting()
    host, port = listener.getsockname()[:2]
    url = f"http://{_as_in_a_url(LOOPBACK.get(host, host))}:{port}"
    with (
        url_noted(url),
        running(*keepers(dispatching), elsewhere=[DispatcherService.name] * dispatching),
    ):
        _greet(settings.TASKER_URL or url)
        if reload:
            ChangeReload(config, target=uvicorn.Server(config).run, sockets=[listener]).run()
        elif workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run(sockets=[listener])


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
        _allow_host(_as_in_a_url(name))
    return listener


def _as_in_a_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _allow_host(host: str) -> None:
    settings.ALLOWED_HOSTS.append(host)
    os.environ["TASKER_ALLOWED_HOSTS"] = ",".join(settings.ALLOWED_HOSTS)  # for worker processes


def _greet(url: str) -> None:
    if admin := ensure_admin():
        print("Sign in with these. The password is shown only this once.")
        print(f"  username: {admin[0]}\n  password: {admin[1]}")
    else:
        print(f"Lost your password? `{command_name()} changepassword admin` sets a new one.")
    if is_paused():
        print(f"This restored copy runs and sends nothing until `{command_name()} resume`.")
    connection.close()
    print(f"Tasker Console is at {url}/ (Ctrl-C stops it)", flush=True)
