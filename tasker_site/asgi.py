import os

from channels.routing import ProtocolTypeRouter
from channels.security.websocket import WebsocketDenier
from django.core.asgi import get_asgi_application

from tasker_site.request_size import with_size_limit
from tasker_site.static_files import with_static_files

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tasker_site.settings")

application = ProtocolTypeRouter(
    {
        "http": with_static_files(with_size_limit(get_asgi_application())),
        "websocket": WebsocketDenier.as_asgi(),
    }
)
