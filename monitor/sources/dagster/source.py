from functools import partial

from monitor.sources.base import SourceType, way_of_sources
from monitor.sources.dagster.follower import DagsterFollower
from monitor.sources.dagster.logs import DagsterLogs
from monitor.sources.dagster.traits import SYSTEM

DAGSTER = SourceType(
    SYSTEM,
    "Dagster",
    follower=DagsterFollower,
    logs=DagsterLogs(),
    ways=partial(way_of_sources, SYSTEM),
)
