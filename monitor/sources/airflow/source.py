from functools import partial

from monitor.sources.airflow.follower import AirflowFollower
from monitor.sources.airflow.logs import AirflowLogs
from monitor.sources.base import SourceType, way_of_sources

AIRFLOW = SourceType(
    "airflow",
    "Airflow",
    follower=AirflowFollower,
    logs=AirflowLogs(),
    ways=partial(way_of_sources, "airflow"),
)
