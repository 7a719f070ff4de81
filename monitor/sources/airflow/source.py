from dataclasses import replace
from functools import partial

from monitor.analysis.traits import Traits
from monitor.sources.airflow.follower import AirflowFollower
from monitor.sources.airflow.logs import AirflowLogs
from monitor.sources.airflow.naming import BY_EVENTS, BY_REST
from monitor.sources.base import SourceType, way_of_sources

BY_ANY_CHANNEL = Traits("Airflow", maps_tasks=True, default_pool="default_pool")
TRAITS = {
    BY_REST: replace(
        BY_ANY_CHANNEL,
        sums_priorities=True,
        empty_tasks_take_slots=False,
        version_covers_settings=True,
        edits={
            "priority": "priority_weight, {more} more than now",
            "load": "airflow pools set {name} {value} DESCRIPTION",
            "limit": "max_active_tasks={value}",
            "weight": "pool_slots={value}",
            "tries": "retries=0",
            "exclusive": "a pool of one slot for both",
        },
    ),
    BY_EVENTS: replace(
        BY_ANY_CHANNEL,
        lists_indexes_late=True,
        unexplained_wait="a reason that events do not carry, such as a pool",
    ),
}
AIRFLOW = SourceType(
    "airflow",
    "Airflow",
    TRAITS,
    follower=AirflowFollower,
    logs=AirflowLogs(),
    ways=partial(way_of_sources, "airflow"),
)
