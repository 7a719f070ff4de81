"""Why a run began: its schedule's tick, or the run that its sensor saw. Dagster seldom names that run."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from monitor.documents.schema import Reference
from monitor.lib.refusals import Refusal
from monitor.sources.base import NotSignedIn, Unavailable
from monitor.sources.dagster import queries
from monitor.sources.dagster.catalogue import Catalogue
from monitor.sources.dagster.client import Client
from monitor.sources.dagster.replies import Run, Tick

SAME_MOMENT, SEARCHED = 0.05, 60  # seconds
GUESSED = (
    "Dagster does not say what made the sensor {} fire, so the link to that run is a guess from their times."
)


@dataclass(frozen=True, slots=True)
class Cause:
    due_at: datetime | None = None
    runs: list[Reference] = field(default_factory=list)
    doubt: str = ""


class Causes:
    def __init__(self, client: Client, catalogue: Catalogue, name_of: Callable[[Run], str]) -> None:
        self._client, self._catalogue, self._name_of = client, catalogue, name_of

    def of(self, run: Run) -> Cause:
        if schedule := run.tag.get("dagster/schedule_name"):
            tick = self._tick(run, schedule)
            return Cause(due_at=tick.timestamp if tick else run.creationTime)
        if not (sensor := run.tag.get("dagster/sensor_name")) or not (tick := self._tick(run, sensor)):
            return Cause()
        if len(tick.runIds) > 1:  # nothing says which of them had which cause
            return Cause()
        if tick.originRunIds:
            return Cause(runs=self._references(dict.fromkeys(tick.originRunIds, "")))
        found = self._references(self._materializers(run, sensor) or self._ended_at_its_cursor(tick))
        return Cause(runs=found, doubt=GUESSED.format(sensor) * bool(found))

    def _tick(self, run: Run, name: str) -> Tick | None:
        """Old ticks are purged, and asking for one of those is an error."""
        if not (run.repositoryOrigin and (tick := run.tag.get("dagster/tick"))):
            return None
        try:
            of = run.repositoryOrigin.model_dump() | {"name": name}
            found = self._client.ask(queries.TICK, of=of, tick=tick)["instigationStateOrError"].get("tick")
        except NotSignedIn:
            raise
        except Refusal as refusal:
            if isinstance(refusal, Unavailable):
                self._client.check_it_answers()
            return None
        return self._client.parsed(Tick, found) if found else None

    def _materializers(self, run: Run, sensor: str) -> dict[str, str]:
        """The step of each run that had last materialized an asset that the sensor watches."""
        before, found = str(round(1000 * run.creationTime.timestamp())), dict[str, str]()
        for asset in self._catalogue.watched_by(sensor, run.location):
            answer = self._client.ask(queries.MATERIALIZED, asset=asset.model_dump(), before=before)[
                "assetOrError"
            ]
            found |= {
                it["runId"]: it["stepKey"] or ""
                for it in answer.get("assetMaterializations", ())
                if it["runId"]
            }
        return found

    def _ended_at_its_cursor(self, tick: Tick) -> dict[str, str]:
        """The cursor of a run status sensor has the time of the last event that it saw."""
        with suppress(ValueError, LookupError, TypeError):
            seen = datetime.fromisoformat(json.loads(tick.cursor or "")["record_timestamp"]).timestamp()
            rows = self._client.runs(updatedAfter=seen - 1, updatedBefore=seen + SEARCHED)
            ended = [it["id"] for it in rows if abs((it["endTime"] or 0) - seen) < SAME_MOMENT]
            return dict.fromkeys(ended if len(ended) == 1 else (), "")
        return {}

    def _references(self, steps: dict[str, str]) -> list[Reference]:
        found: list[Reference] = []
        for row in self._client.runs(runIds=list(steps)) if steps else ():
            run = self._client.parsed(Run, row)
            found.append({"scenario": self._name_of(run), "key": run.key})
            if steps[run.id]:
                found[-1]["task"] = steps[run.id]
        return found
