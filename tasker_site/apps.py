import gc

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "tasker_site"

    def ready(self) -> None:
        # A large run is many small objects and no cycles. By default the collector would walk them
        # again and again, for a quarter of the time of an explanation.
        gc.set_threshold(200_000)
