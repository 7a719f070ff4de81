"""Advice as it is stored and shown."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from monitor.lib.wording import Sentence, duration

Lever = Literal["limit", "load", "priority", "weight", "exclusive", "speed_up", "split", "retry"]


@dataclass(frozen=True, slots=True)
class Edit:
    text: str  # what to write or to run
    file: str | None = None
    line: int | None = None
    added: bool = False  # below that line, not in place of it


@dataclass(frozen=True, slots=True)
class Advice:
    lever: Lever
    subject: str
    value: int | float | str
    saves: float  # on average, over the runs that it was tried on
    saves_here: float
    action: Sentence
    evidence: Sentence
    query: str  # opens it in what-if
    edit: Edit | None = None

    @property
    def sentence(self) -> Sentence:
        effect = (
            f"saves {duration(self.saves)}{' on average' * (self.saves_here < self.saves / 2)}"
            if self.saves > 0
            else f"costs {duration(-self.saves)}, and stops its failures"
        )
        return [*self.action, f": that {effect}."]


@dataclass(frozen=True, slots=True)
class Report:
    advice: list[Advice] = field(default_factory=list)
    no_help: list[Sentence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: int = 0  # that it was tried on
    refusal: str | None = None  # why there is none


REPORT = TypeAdapter(Report)
