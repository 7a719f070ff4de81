"""Benchmarks. Each prints ratios from one run: `.venv/bin/python -m bench.NAME`."""

import compileall
import os
import tempfile

import django

for package in "tasker_site", "monitor", "analytics":  # as in an installation
    compileall.compile_dir(package, quiet=1)

# A database of their own, whatever the environment names.
HOME = tempfile.TemporaryDirectory(prefix="tasker-bench-")
os.environ |= {"TASKER_HOME": HOME.name, "DATABASE_URL": "", "DJANGO_SETTINGS_MODULE": "tasker_site.settings"}
django.setup()
