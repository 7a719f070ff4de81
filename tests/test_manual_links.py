"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.builders import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@cache
def parsed(path):
    return MarkdownIt().enable("table").parse(path.read_text())


def links_of(path):
    inline = (it for block in parsed(path) for it in block.children or ())
    return [link for it in inline if (link := it.attrGet("href") or it.attrGet("src"))]


def anchors_of(path):
    """As GitHub makes them: a repeated heading gets a number."""
    tokens = parsed(path)
    headings = (tokens[at + 1].children for at, it in enumerate(tokens) if it.type == "heading_open")
    texts = ("".join(it.content for it in words).lower() for words in headings)
    names = Counter(re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in texts)
    return {f"{name}-{at}" if at else name for name, count in names.items() for at in range(count)}


def resolves(path, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = (path.parent / unquote(url.path)).resolve() if url.path else path
    if not (target.exists() and target.is_relative_to(ROOT)):
        return False
    return not url.fragment or (target.suffix == ".md" and unquote(url.fragment) in anchors_of(target))


@pytest.mark.parametrize("path", PAGES, ids=lambda it: str(it.relative_to(ROOT)))
def test_its_links_resolve(path):
    assert [link for link in links_of(path) if not resolves(path, link)] == []


def test_a_missing_page_or_heading_is_noticed():
    readme = ROOT / "README.md"
    assert links_of(readme)
    assert not any(resolves(readme, it) for it in ("docs/none.md", "#none", "docs/architecture.md#none"))
