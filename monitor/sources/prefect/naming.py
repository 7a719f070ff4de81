"""Names for a run's tasks that are the same from run to run. Prefect's own end in a random suffix."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.sources.prefect.replies import TaskRun

CODE_HASH = re.compile(r"-[0-9a-f]{8}$")
OF_ONE_RUN = re.compile(r"\d{4}.?\d\d.?\d\d|\d\d:\d\d|[0-9a-f]{8}")  # a date, a time or an id
LONGEST = 240


def function_of(task: TaskRun) -> str:
    return (_without_its_suffix(task) or CODE_HASH.sub("", task.task_key))[:LONGEST]


@dataclass(slots=True)
class _Calls:
    """Of one function, in one try of the flow."""

    ids: list[str] = field(default_factory=list)
    chosen: set[str] = field(default_factory=set)  # the lasting names that the author gave them
    style: str = ""  # in which they have been named
    named: int = 0


class Names:
    def __init__(self) -> None:
        self.by_id: dict[str, str] = {}
        self._calls = defaultdict[str, defaultdict[int, _Calls]](lambda: defaultdict(_Calls))
        self._repeated, self._flow_try = set[str](), 1
        self._usually_mapped: set[str] = set()

    def extend(
        self, tasks: Sequence[TaskRun], children: Mapping[str, str], usually_mapped: Collection[str]
    ) -> bool:
        """Takes further calls in their order, and the scenario of each stand-in. False if they rename any."""
        functions, chosen = self._usually_mapped.symmetric_difference(usually_mapped), dict[str, str]()
        self._usually_mapped = set(usually_mapped)
        for task in tasks:
            self._flow_try = max(self._flow_try, task.flow_run_run_count)  # each counts afresh
            function = children.get(task.id) or function_of(task)
            functions.add(function)
            calls = self._calls[function][self._flow_try]
            calls.ids.append(task.id)
            if len(calls.ids) > 1:
                self._repeated.add(function)
            if task.id not in children and _has_a_lasting_name(task):
                chosen[task.id] = task.name[:LONGEST]
                calls.chosen.add(chosen[task.id])
        return all(self._name(it, calls, chosen) for it in functions for calls in self._calls[it].values())

    def _name(self, function: str, calls: _Calls, chosen: Mapping[str, str]) -> bool:
        style = "{function}[{chosen}]" if len(calls.chosen) == len(calls.ids) else "{function}[{index}]"
        style = style if function in self._repeated or function in self._usually_mapped else "{function}"
        if calls.named and style != calls.style:
            return False
        for index, task in enumerate(calls.ids[calls.named :], calls.named):
            self.by_id[task] = style.format(function=function, index=index, chosen=chosen.get(task))
        calls.style, calls.named = style, len(calls.ids)
        return True


def _without_its_suffix(task: TaskRun) -> str:
    """Empty where the flow's author has named the call."""
    name, _, suffix = task.name.rpartition("-")
    return name if suffix == task.dynamic_key[:3] or suffix == task.dynamic_key else ""


def _has_a_lasting_name(task: TaskRun) -> bool:
    return not _without_its_suffix(task) and not OF_ONE_RUN.search(task.name)
