"""Benchmarks. Each prints ratios from one run: `.venv/bin/python -m bench.NAME`."""

import os
import tempfile

import django

# A database of their own, whatever the environment names.
HOME = tempfile.TemporaryDirectory(prefix="tasker-bench-")
os.environ |= {"TASKER_HOME": HOME.name, "DATABASE_URL": "", "DJANGO_SETTINGS_MODULE": "tasker_site.settings"}
django.setup()
