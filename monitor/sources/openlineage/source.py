"""Files of events, under the options of an import."""

import re
from collections.abc import Iterator
from functools import partial

from monitor.lib.refusals import Refusal
from monitor.sources.base import Part, Reader, SourceType, way_of_sources
from monitor.sources.context import JSON_SUFFIXES, Context, Head, InputFile, Options, PassedOver, Reading
from monitor.sources.openlineage import storage
from monitor.sources.openlineage.facts import Notice, read_events
from monitor.sources.openlineage.folding import EventFolder
from monitor.sources.openlineage.readings import readings_of

EVENT_KEY = re.compile(r'"(eventTime|eventType|runId|_producer)"\s*:')


class EventReader(Reader):
    """The file transport writes a file for each event, so all files are taken together."""

    suffixes, turn = JSON_SUFFIXES, 1

    def recognises(self, head: Head) -> bool:
        return head.is_foreign_json and bool(EVENT_KEY.search(head.text))

    def parts(self, files: list[InputFile], options: Options) -> list[Part]:
        events: list[Notice] = []

        def collect(file: InputFile, _: Context) -> None:
            events.extend(_events_in(file, options))

        last = Part("", lambda _: _runs_of(events, options) if events else None)
        return [*(Part(file.name, partial(collect, file)) for file in files), last]


def _runs_of(events: list[Notice], options: Options) -> Iterator[Reading]:
    if options.conflicts == "replace":
        storage.forget({it.group for it in events})
    storage.keep(events)
    news = {(it.group, it.run_id) for it in events}
    for groups in storage.batches({it.group for it in events} | storage.touched_by(news)):
        for reading in readings_of(groups, options, {}):
            yield reading._replace(origin=events)


def _events_in(file: InputFile, options: Options) -> list[Notice]:
    notices = [it for it in read_events(file.read(-1), options.namespace) if it.is_needed]
    if not notices:
        raise PassedOver("none of its events is of a run")
    if options.scenario and len({(it.heads or it.group)[:2] for it in notices}) > 1:
        raise Refusal("it holds several scenarios, so --scenario cannot name them all")
    if options.key:
        raise Refusal("events name their own runs, so --key does not apply")
    if options.scenario:
        return [
            it._replace(
                group=(it.heads or it.group)._replace(scenario=options.scenario),
                heads=None,
                scope=f"{it.scope}/{options.scenario}",
            )
            for it in notices
        ]
    return notices


OPENLINEAGE = SourceType(
    "openlineage",
    "OpenLineage",
    EventReader(),
    service=EventFolder,
    ways=partial(way_of_sources, "openlineage"),
)
