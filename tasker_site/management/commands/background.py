import threading
from typing import Any

from monitor.lib import terminal
from tasker_site import retention
from tasker_site.background import services
from tasker_site.supervision import keepers


class Command(terminal.Command):
    help = "Follow sources, forecast, advise, alert and prune, beside `serve --no-background`."

    def handle(self, *args: Any, **options: Any) -> None:
        retention.check_setting()
        with services(*keepers(dispatching=False)):
            print("The background services are running (Ctrl-C stops them)", flush=True)
            threading.Event().wait()
