"""The ways up that no import shows. import-linter holds the imports themselves."""

import re

from django.urls import get_resolver

from tests.builders import ROOT

SOURCES = {path: path.read_text() for app in ("monitor", "analytics") for path in (ROOT / app).rglob("*.py")}


def test_no_signal_is_defined_or_received():
    assert [
        path
        for path, text in SOURCES.items()
        if re.search(r"django\.dispatch|signals\b.*import|import.*\bsignals", text)
    ] == []


def test_monitor_neither_links_to_nor_names_a_layer_above_it():
    theirs = {name for name in get_resolver("analytics.urls").reverse_dict if isinstance(name, str)}
    assert {"run", "home"} <= theirs
    for path, text in SOURCES.items():
        if path.is_relative_to(ROOT / "monitor") and "migrations" not in path.parts:
            assert not theirs.intersection(
                re.findall(r'(?:reverse|path_of|redirect)\(\s*"([\w-]+)"', text)
            ), path
            assert not re.search(r"\b(analytics|tasker_site)[._]\w", text), path
