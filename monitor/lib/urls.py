"""Writes and reads the console's URLs."""

from functools import lru_cache

from django.http import QueryDict
from django.urls import reverse


@lru_cache(1000)
def path_of(page: str, *arguments: int) -> str:
    """Kept, since lists repeat these in each row."""
    return reverse(page, args=arguments)


def ids(query: QueryDict, name: str) -> list[int]:
    return [int(text) for text in query.getlist(name) if text.isdecimal() and len(text) < 16 and int(text)]


def page_number(query: QueryDict, name: str = "page") -> int:
    return max(ids(query, name), default=1)
