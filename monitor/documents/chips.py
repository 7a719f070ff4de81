"""The five chips that count tasks, on the Monitor and the Dashboard."""

from collections import Counter
from dataclasses import dataclass

from monitor.documents.states import CHIPS


@dataclass(frozen=True, slots=True)
class Chip:
    name: str
    count: int
    asides: list[str]  # what must not hide inside the count


def chips_of(kinds: list[tuple[str, bool, int]]) -> list[Chip]:
    counts: Counter[str] = Counter()
    for state, blocked, number in kinds:
        counts[state] += number
        counts["blocked"] += number * blocked
    asides = {"success": ("warning", "skipped"), "waiting": ("blocked",)}
    return [
        Chip(
            name,
            sum(counts[state] for state in states),
            [_aside(word, counts[word]) for word in asides.get(name, ()) if counts[word]],
        )
        for name, states in CHIPS.items()
    ]


def _aside(word: str, number: int) -> str:
    return f"{number:,} {word}{'s' if word == 'warning' and number > 1 else ''}"
