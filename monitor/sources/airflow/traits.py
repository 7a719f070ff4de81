from dataclasses import replace

from monitor.analysis.traits import Traits
from monitor.sources.airflow.naming import BY_EVENTS, BY_REST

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
