"""All that has been read of a flow run."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from monitor.sources.prefect.limits import Limits
from monitor.sources.prefect.replies import FlowRun, State, TaskRun
from monitor.sources.prefect.tries import Json

Children = list[tuple[FlowRun, str]]  # the oldest first, each with its scenario


@dataclass(frozen=True, slots=True)
class Account:
    run: FlowRun
    scenario: str
    link: str
    tasks: Mapping[str, TaskRun]  # by id, as are the next two
    tries: Mapping[str, list[Json]]
    children: Mapping[str, Children]  # of a task that stands in for them
    states: list[State]
    limits: Limits
    usually_mapped: Collection[str]
    holder_name: Callable[[str, str], str]  # of a task of another run
    note: str = ""
