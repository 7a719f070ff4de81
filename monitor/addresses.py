"""The addresses that lists repeat in each row."""

from functools import lru_cache

from django.urls import reverse


@lru_cache(1000)
def path_of(page: str, *arguments: int) -> str:
    return reverse(page, args=arguments)
