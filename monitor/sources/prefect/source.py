from functools import partial

from monitor.analysis.traits import Traits
from monitor.sources.base import SourceType, way_of_sources
from monitor.sources.prefect.follower import PrefectFollower
from monitor.sources.prefect.logs import PrefectLogs
from monitor.sources.prefect.own_code import ITSELF
from monitor.sources.prefect.settings import SYSTEM

RAISE_A_LIMIT = "prefect global-concurrency-limit update {name} --limit {value}"
TRAITS = Traits(
    "Prefect",
    order="first_ready",
    lists_tasks_late=True,
    own_code=ITSELF,
    unexplained_wait="the flow's own code or its task runner, of which Prefect records nothing",
    edits={
        "run limit": "task_runner=ThreadPoolTaskRunner(max_workers={value})",
        "limit": RAISE_A_LIMIT,
        "load": RAISE_A_LIMIT,
        "weight": "concurrency(…, occupy={value})",
        "tries": "retries=0",
        "exclusive": "a tag with a concurrency limit of 1 on both",
    },
)
PREFECT = SourceType(
    SYSTEM,
    "Prefect",
    {SYSTEM: TRAITS},
    follower=PrefectFollower,
    logs=PrefectLogs(),
    ways=partial(way_of_sources, SYSTEM),
)
