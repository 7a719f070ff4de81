"""Static files: where they come from, and the versioned URL that lets browsers keep them."""

import hashlib
from importlib.metadata import distribution, version
from pathlib import Path

# A wheel carries the templates and static files inside the app; a checkout has them at its top.
APP = Path(__file__).resolve().parents[1]
DATA = APP / "_data" if (APP / "_data").exists() else APP.parent
PLOTLY = Path(str(distribution("plotly").locate_file("plotly/package_data")))

WITH_STATIC_FILES = ("django", "django-htmx", "drf-spectacular-sidecar", "plotly")


def fingerprint() -> str:
    digest = hashlib.sha256(" ".join(map(version, WITH_STATIC_FILES)).encode())
    for path in sorted((DATA / "static").rglob("*.*")):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]
