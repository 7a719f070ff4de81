"""How durations, counts and lists read, on every screen and on the command line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

INSTANT = 0.0005  # seconds; anything shorter reads as none
COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


@dataclass(frozen=True, slots=True)
class TaskName:
    """A task named in a sentence; pages turn it into a link."""

    name: str
    label: str
    run_id: int | None = None  # where it is of another run than the page's; 0 for one that has yet to come
    id: int | None = None

    def __str__(self) -> str:
        return self.label


Sentence = list[str | TaskName]


def plain(sentence: Sentence) -> str:
    return "".join(map(str, sentence))


def without_colours(output: str) -> str:
    return COLOUR_CODE.sub("", output)


def excerpt(message: str, longest: int = 140) -> str:
    """Its beginning, on one line."""
    line = " ".join(without_colours(message).split())
    return line if len(line) <= longest else f"{line[:longest]}…"


def duration(seconds: float) -> str:
    if seconds < INSTANT:
        return "0 s"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    minutes, rest = divmod(round(seconds), 60)
    if minutes == 0:
        return f"{rest} s"
    if minutes < 60:
        return f"{minutes} min {rest:02} s" if rest else f"{minutes} min"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours < 48:
        return f"{hours} h {minutes:02} min"
    days, hours = divmod(round(seconds / 3600), 24)
    return f"{days} d {hours:02} h"


def part_of(part: float, whole: float) -> str:
    """Short runs read in seconds, so that the two figures compare at a glance."""
    if part >= 10 and whole < 240:
        return f"{part:.0f} s of its {whole:.0f} s"
    return f"{duration(part)} of its {duration(whole)}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Sequence[str | TaskName], most: int = 3, total: int | None = None) -> Sentence:
    """The items as "a, b and c", or "a, b, c and 4 more"."""
    shown = list(items[:most])
    if hidden := (total or len(items)) - len(shown):
        shown.append(f"{hidden:,} more")
    sentence: Sentence = shown[:1]
    for position, item in enumerate(shown[1:], 2):
        sentence += [" and " if position == len(shown) else ", ", item]
    return sentence
