"""What a source provides. The rest of the code knows a source only through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from django.db.models import F

from monitor.lib.refusals import Refusal
from monitor.models import Run, Source
from monitor.models.runs import NEWEST_FIRST
from monitor.services.service import Service
from monitor.sources.context import Context, Head, InputFile, Options, Reading
from monitor.sources.logs import Logs
from monitor.sources.settings import SettingsForm
from monitor.store.write import Receipt

Pause = Callable[[float], None]
Stored = Callable[[Receipt], None]


class Unavailable(Refusal):
    """The source cannot answer now, and may later."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause  # that it asks for


class NotSignedIn(Refusal):
    pass


class Part(NamedTuple):
    """A step of an import."""

    name: str  # of its file, for messages
    read: Callable[[Context], Iterable[Reading] | None]  # None leaves its runs to a later part


class Reader:
    """Turns files into run documents."""

    suffixes: Collection[str] = ()  # of the files to take from a folder
    turn = 0  # in one import, those with a lower turn are read first

    def recognises(self, head: Head) -> bool:
        raise NotImplementedError

    def read(self, file: InputFile, context: Context) -> Iterable[Reading]:
        raise NotImplementedError

    def parts(self, files: list[InputFile], options: Options) -> list[Part]:
        """Override this, and not `read`, if files belong together."""
        return [Part(file.name, partial(self.read, file)) for file in files]

    def files_in(self, folder: Path) -> list[Path] | None:
        """For a folder with a layout of its own."""
        return None

    def companions(self, files: list[InputFile]) -> list[Path]:
        """The files that these need, and that the user did not name."""
        return []


class Follower(ABC):
    """Polls one scheduler. It calls `pause` before each request, and `stored` for each run that it writes."""

    form: type[SettingsForm]

    @abstractmethod
    def __init__(self, source: Source, pause: Pause, stored: Stored) -> None: ...

    @property
    @abstractmethod
    def answered_at(self) -> datetime | None: ...

    @abstractmethod
    def poll(self) -> None:
        """Stores what has changed since `source.cursor`, and only then moves that on."""

    @abstractmethod
    def read_history(self, seconds: float) -> None:
        """Reads earlier runs for about that long, and sets `source.history_read` after the last."""

    @abstractmethod
    def retry_unread(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Way(NamedTuple):
    """A card of the Sources page, from `templates/monitor/sources/NAME.html`."""

    name: str
    latest: Run | None  # that came this way
    trouble: str = ""


def way_of_sources(system: str) -> list[Way]:
    """For a scheduler whose runs name their `Source`."""
    sources = Source.objects.filter(system=system).order_by(F("contacted_at").desc(nulls_last=True))
    recent = Run.objects.select_related("scenario").order_by(*NEWEST_FIRST)
    found = (recent.filter(source=it).first() for it in sources if it.runs.exists())
    return [Way(system, next(found, None))]


@dataclass(frozen=True)
class SourceType:
    name: str  # as in `--format`, `tasker sync` and `Source.system`
    title: str
    reader: Reader | None = None
    follower: type[Follower] | None = None
    service: type[Service] | None = None  # for one that sends to us
    logs: Logs | None = None
    ways: Callable[[], list[Way]] = list  # to connect it
