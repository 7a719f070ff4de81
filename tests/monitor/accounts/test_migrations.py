from importlib import import_module

from django.apps import apps
from django.contrib.auth import BACKEND_SESSION_KEY


def test_a_session_of_the_first_release_stays_signed_in(viewer):
    session = viewer.session
    session[BACKEND_SESSION_KEY] = "tasker_site.accounts.backends.ProfileBackend"
    session.save()
    assert viewer.get("/monitor/").status_code == 302
    import_module("monitor.accounts.migrations.0002_backend_path").rename_backends(apps, None)
    assert viewer.get("/monitor/").status_code == 200
