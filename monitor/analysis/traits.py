"""How one scheduler differs from another, as far as the analyses care. Each source states its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# `first_ready` knows no priorities. `as_started` goes by priority, and then by the order that was seen.
Order = Literal["dispatcher", "first_ready", "as_started"]


@dataclass(frozen=True, slots=True)
class Traits:
    name: str = "its source"
    order: Order = "as_started"  # in which it starts the tasks that are ready
    sums_priorities: bool = False  # a task's priority includes those of all that comes after it
    empty_tasks_take_slots: bool = True
    version_covers_settings: bool = False  # no task's settings change without a new version
    maps_tasks: bool = False  # one task expands into `task[0]`, `task[1]` and so on
    lists_indexes_late: bool = False  # it tells of each of those only as it starts
    lists_tasks_late: bool = False  # that some are listed as waiting does not mean that all are
    own_code: str = ""  # the task that stands for what a run does outside its tasks
    reports_at_end: bool = False  # nothing is heard of a run before that
    knows_retry_limits: bool = True
    default_pool: str = ""
    unexplained_wait: str = "no reason that the data shows"
    how_to_get_a_graph: str = "an `after` column, or a file of `task,after` rows"
    # What to write to change each lever, with {value}, {more} and {name}. "run limit" is the whole run's.
    edits: Mapping[str, str] = field(default_factory=dict)
