from functools import partial

from monitor.sources.base import SourceType, way_of_sources
from monitor.sources.prefect.follower import PrefectFollower
from monitor.sources.prefect.logs import PrefectLogs
from monitor.sources.prefect.traits import SYSTEM

PREFECT = SourceType(
    SYSTEM,
    "Prefect",
    follower=PrefectFollower,
    logs=PrefectLogs(),
    ways=partial(way_of_sources, SYSTEM),
)
