"""A file of events, under the options of an import."""

from monitor.lib.refusals import Refusal
from monitor.sources.context import InputFile, Options, PassedOver
from monitor.sources.openlineage.facts import Notice, read_events


def read_file(file: InputFile, options: Options) -> list[Notice]:
    notices = list(read_events(file.read(-1), options.namespace))
    if not notices:
        raise PassedOver("none of its events is of a run")
    if options.scenario and len({it.group[:2] for it in notices}) > 1:
        raise Refusal("it holds several scenarios, so --scenario cannot name them all")
    if options.key:
        raise Refusal("events name their own runs, so --key does not apply")
    if options.scenario:
        return [
            it._replace(
                group=it.group._replace(scenario=options.scenario), scope=f"{it.scope}/{options.scenario}"
            )
            for it in notices
        ]
    return notices
