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
from monitor.models.runs import Attempt, NamedTask, Run, RunSummary, Scenario, Task, choices

__all__ = [
    "Action",
    "Attempt",
    "Capacity",
    "Definition",
    "Execution",
    "Expectation",
    "Holdup",
    "Milestone",
    "MissedTick",
    "NamedTask",
    "Output",
    "Program",
    "Run",
    "RunSummary",
    "Scenario",
    "Task",
    "choices",
]
