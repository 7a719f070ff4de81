from functools import partial

from monitor.analysis.traits import Traits
from monitor.sources.base import SourceType, way_of_sources
from monitor.sources.dagster.follower import DagsterFollower
from monitor.sources.dagster.logs import DagsterLogs
from monitor.sources.dagster.settings import SYSTEM

TRAITS = Traits(
    "Dagster",
    unexplained_wait="a reason that Dagster does not record, such as its executor's max_concurrent",
    edits={
        "run limit": "max_concurrent: {value}, in the config of the job's executor",
        "limit": "dagster instance concurrency set {name} {value}",
        "priority": 'tags={{"dagster/priority": "{value}"}}',
        "tries": "retry_policy=None",
        "exclusive": "a pool with a limit of 1 for both",
    },
)
DAGSTER = SourceType(
    SYSTEM,
    "Dagster",
    {SYSTEM: TRAITS},
    follower=DagsterFollower,
    logs=DagsterLogs(),
    ways=partial(way_of_sources, SYSTEM),
)
