"""Serves the static files compressed, from a copy that is made once for each version of them."""

import shutil
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import call_command
from servestatic import ServeStaticASGI

from monitor.lib.home import locked, make_home

UNUSED = ["datasets", "templates", "widgetbundle.js", "redoc", "rest_framework", "*.map", "htm*-4*"]


def with_static_files(application: Any) -> Any:
    root = Path(settings.STATIC_ROOT)
    make_home(settings.TASKER_HOME)
    with locked(settings.TASKER_HOME / "static.lock"):
        if not (root / "complete").exists():
            shutil.rmtree(root.parent, ignore_errors=True)
            call_command("collectstatic", interactive=False, verbosity=0, ignore_patterns=UNUSED)
            (root / "complete").touch()
    return ServeStaticASGI(application, root, settings.STATIC_URL, immutable_file_test=".")
