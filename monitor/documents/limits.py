"""A run document's limits and loads, taken as one value."""

from typing import cast

from monitor.documents.schema import LimitsDocument, RunDocument


def limits_of(run: RunDocument) -> LimitsDocument:
    return cast(
        LimitsDocument, {key: value for key, value in run.items() if key in LimitsDocument.__optional_keys__}
    )


def set_limits(run: RunDocument, limits: LimitsDocument) -> None:
    for key in limits_of(run):
        del cast(dict[str, object], run)[key]
    run.update(cast(RunDocument, limits))
