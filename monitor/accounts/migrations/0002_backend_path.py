"""A session names the class that signed its user in, so moving that class must not sign everyone out."""

from typing import Any

from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import migrations


def rename_backends(apps: Any, _: object) -> None:
    store = SessionStore()
    for session in apps.get_model("sessions", "Session").objects.iterator():
        data = store.decode(session.session_data)
        if data.get(BACKEND_SESSION_KEY, "").startswith("tasker_site."):
            data[BACKEND_SESSION_KEY] = data[BACKEND_SESSION_KEY].replace("tasker_site.", "monitor.")
            session.session_data = store.encode(data)
            session.save()


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial"), ("sessions", "0001_initial")]
    operations = [migrations.RunPython(rename_backends, migrations.RunPython.noop)]
