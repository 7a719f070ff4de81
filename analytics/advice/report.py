"""Advice as it is stored and shown."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from monitor.lib.wording import INSTANT, Sentence, duration

Lever = Literal["limit", "load", "priority", "weight", "exclusive", "speed_up", "split", "retry"]
FAR_LESS = 3  # work on a task ranks before a setting only if it saves this many times as much


@dataclass(frozen=True, slots=True)
class Edit:
    text: str  # what to write or to run
    file: str | None = None
    line: int | None = None
    added: bool = False  # below that line, not in place of it
    page: str | None = None  # of the admin, where no file decides


@dataclass(frozen=True, slots=True)
class Setting:
    lever: Lever
    subject: str
    value: int | float | str
    edit: Edit | None


@dataclass(frozen=True, slots=True)
class Advice:
    lever: Lever
    subject: str
    value: int | float | str
    saves: float  # in this run
    saves_usually: float | None  # on average, in the earlier runs that it was tried on
    is_a_setting: bool
    action: Sentence
    evidence: Sentence
    query: str  # opens it in what-if
    edit: Edit | None = None
    along_with: list[Setting] = field(default_factory=list)  # the saving takes these too
    outcome: str = ""  # for the deadline of the card that shows it

    @property
    def worth(self) -> float:
        """A failure that this run was spared is still worth preventing."""
        seconds = self.saves if self.saves > INSTANT else (self.saves_usually or 0) / FAR_LESS
        return round(seconds if self.is_a_setting else seconds / FAR_LESS, 6)

    @property
    def edits(self) -> list[Edit]:
        return [it for it in (self.edit, *(one.edit for one in self.along_with)) if it]

    @property
    def usually(self) -> str:
        return "" if self.saves_usually is None else _saving(self.saves_usually)

    @property
    def sentence(self) -> Sentence:
        if max(self.saves, self.saves_usually or 0) <= INSTANT:
            return [*self.action, f": that {_saving(self.saves)}, and stops its failures."]
        usually = f" in this run, and usually {self.usually.removeprefix('saves ')}" if self.usually else ""
        return [*self.action, f": that {_saving(self.saves)}{usually}.{self.outcome and f' {self.outcome}'}"]


@dataclass(frozen=True, slots=True)
class Report:
    advice: list[Advice] = field(default_factory=list)
    no_help: list[Sentence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: int = 0  # that it was tried on
    refusal: str | None = None  # why there is none
    is_rough: bool = False  # so it is shown only beside its notes
    failure: Sentence = field(default_factory=list)  # which comes before all advice

    @property
    def largest_saving(self) -> float:
        return max((it.saves for it in self.advice), default=0)


def _saving(seconds: float) -> str:
    if abs(seconds) <= INSTANT:
        return "saves nothing"
    return f"{'saves' if seconds > 0 else 'costs'} {duration(abs(seconds))}"


REPORT = TypeAdapter(Report)
