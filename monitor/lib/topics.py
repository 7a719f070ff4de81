"""Every topic that is sent through PostgreSQL's NOTIFY. Pages and services subscribe to them by name."""

from collections.abc import Iterable
from enum import StrEnum

import psycopg

from monitor.lib.postgres import execute

PAGES, SERVICES, DISPATCHER = "tasker_runs", "tasker_services", "tasker_dispatch"  # the channels
IDS_PER_NOTICE = 300  # a payload must stay under 8,000 bytes


class Topic(StrEnum):
    """A topic that is about one run or task ends with its id, as in `cards-12`."""

    EVERYTHING = "*"
    RUNS = "runs"  # sent as their bare ids
    SCENARIO = "scenario"  # a run of it, its settings or its record
    SCENARIOS = "scenarios"
    WAITS = "waits"
    OUTPUT = "output"
    SOURCES = "sources"
    CARDS = "cards"
    CARDS_OF = "cards-of"  # a scenario
    ADVICE = "advice"
    ADVICE_PROGRESS = "advice-progress"
    DELIVERIES = "deliveries"
    ALERTS = "alerts"
    SAMPLES = "samples"
    CLOCK = "clock"  # each web process sends its own
    # Pages are not told of these.
    EVENTS = "events"
    REPORTS = "reports"
    ADVICE_WANTED = "advice-wanted"
    SETTINGS = "settings"
    RESULTS = "results"


def publish(*topics: str, channel: str = PAGES) -> None:
    """Within a transaction, they are sent as it commits."""
    execute("SELECT pg_notify(%s, it) FROM unnest(%s::text[]) AS it", channel, list(topics))


def run_topics(run_ids: list[int]) -> list[str]:
    return _notices(list(map(str, run_ids)))


def scenario_topics(scenario_ids: Iterable[int], name: Topic = Topic.SCENARIO) -> list[str]:
    return _notices([f"{name}-{it}" for it in scenario_ids])


def _notices(topics: list[str]) -> list[str]:
    return [
        ",".join(topics[first : first + IDS_PER_NOTICE]) for first in range(0, len(topics), IDS_PER_NOTICE)
    ]


def topics_in(notices: Iterable[psycopg.Notify]) -> set[str]:
    return {topic for notice in notices for topic in notice.payload.split(",")}


def name_of(topic: str) -> str:
    return topic.rstrip("-0123456789") or Topic.RUNS


def ids_in(topics: Iterable[str], name: Topic) -> list[int]:
    return [int(it.rpartition("-")[2]) for it in topics if name_of(it) == name]
