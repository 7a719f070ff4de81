import os
from typing import Any

import django
from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from channels.sessions import CookieMiddleware
from django.urls import path, re_path

from tasker_site.request_size import with_size_limit
from tasker_site.static_files import with_static_files

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tasker_site.settings")

django.setup(set_prefix=False)

# These need Django to be set up.
from monitor.live.shared_responses import SharedResponses  # noqa: E402
from monitor.live.socket import LiveSocket  # noqa: E402
from tasker_site.background import lifespan  # noqa: E402
from tasker_site.handler import Handler  # noqa: E402

sockets: list[Any] = [path("live/", LiveSocket.as_asgi()), re_path("", WebsocketDenier.as_asgi())]  # type: ignore[arg-type]

application = ProtocolTypeRouter(
    {
        "http": with_static_files(with_size_limit(SharedResponses(Handler()))),
        "websocket": CookieMiddleware(URLRouter(sockets)),
        "lifespan": lifespan,
    }
)
