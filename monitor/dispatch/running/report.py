"""What a task has written to its TASKER_REPORT."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

LONGEST_REPORT = 100_000  # bytes
LINE = re.compile(r"(warning|error)\b:? *(.*)|backoff:? *([0-9]{1,9})", re.IGNORECASE)
BACKOFF = re.compile(rb"^(backoff:? *[0-9]{1,9} *)$", re.IGNORECASE | re.MULTILINE)


@dataclass(slots=True)
class Report:
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    backoff_seconds: int | None = None


def read_report(text: str) -> Report:
    report = Report()
    for line in filter(None, map(str.strip, text.splitlines())):
        if not (found := LINE.fullmatch(line)):
            report.warnings.append(
                f"Its report has “{line}”, not `warning TEXT`, `error TEXT` or `backoff SECONDS`."
            )
        elif found[3]:
            report.backoff_seconds = int(found[3])
        else:
            (report.errors if found[1].lower() == "error" else report.warnings).append(found[2])
    return report


def masked_report(text: bytes, mask: Callable[[bytes], bytes]) -> bytes:
    """A backoff stays, even if its seconds happen to be someone's secret."""
    parts = BACKOFF.split(text)
    return b"".join(part if at % 2 else mask(part) for at, part in enumerate(parts))
