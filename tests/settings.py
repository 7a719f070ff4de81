"""The product's settings, on a private cluster that lasts as long as the tests."""

import os
import tempfile

HOME = tempfile.TemporaryDirectory(prefix="tasker-tests-")
for name in [name for name in os.environ if name.startswith("TASKER_")]:
    if name not in ("TASKER_POSTGRES_BIN", "TASKER_CHROMIUM"):
        del os.environ[name]
os.environ |= {"TASKER_HOME": HOME.name, "DATABASE_URL": ""}

from tasker_site.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
