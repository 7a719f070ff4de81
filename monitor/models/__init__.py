from monitor.models.dispatching import (
    Action,
    Capacity,
    Definition,
    Execution,
    Holdup,
    MissedTick,
    Output,
    Program,
)
from monitor.models.expectations import Expectation, Milestone
from monitor.models.imports import ColumnMapping, Import
from monitor.models.runs import Attempt, NamedTask, Run, RunSummary, Scenario, Task, choices
from monitor.models.sources import DagGraph, LineageFact, LineageNews, Source, UnreadRun

__all__ = [
    "Action",
    "Attempt",
    "Capacity",
    "ColumnMapping",
    "DagGraph",
    "Definition",
    "Execution",
    "Expectation",
    "Holdup",
    "Import",
    "LineageFact",
    "LineageNews",
    "Milestone",
    "MissedTick",
    "NamedTask",
    "Output",
    "Program",
    "Run",
    "RunSummary",
    "Scenario",
    "Source",
    "Task",
    "UnreadRun",
    "choices",
]
