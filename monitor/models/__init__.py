from monitor.models.dispatching import (
    Action,
    AppliedScenario,
    Capacity,
    Definition,
    Execution,
    MissedTick,
    Output,
    QueueWait,
)
from monitor.models.expectations import Expectation, Milestone, PendingChange, SourceSchedule
from monitor.models.heartbeats import Heartbeat
from monitor.models.imports import ColumnMapping, Import
from monitor.models.jobs import Job
from monitor.models.links import RunLink, ScenarioLink
from monitor.models.runs import Attempt, NamedTask, Run, RunSummary, Scenario, Task, choices
from monitor.models.sources import DagGraph, DatasetUse, LineageFact, PendingEvent, Source, UnreadRun

__all__ = [
    "Action",
    "AppliedScenario",
    "Attempt",
    "Capacity",
    "ColumnMapping",
    "DagGraph",
    "DatasetUse",
    "Definition",
    "Execution",
    "Expectation",
    "Heartbeat",
    "Import",
    "Job",
    "LineageFact",
    "Milestone",
    "MissedTick",
    "NamedTask",
    "Output",
    "PendingChange",
    "PendingEvent",
    "QueueWait",
    "Run",
    "RunLink",
    "RunSummary",
    "Scenario",
    "ScenarioLink",
    "Source",
    "SourceSchedule",
    "Task",
    "UnreadRun",
    "choices",
]
