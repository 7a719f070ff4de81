"""A flow run's tasks. They are kept from poll to poll, and only those that news touches are worked out."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from itertools import filterfalse, pairwise
from operator import itemgetter

from monitor.documents.values import given
from monitor.sources.prefect.account import Account
from monitor.sources.prefect.naming import Names
from monitor.sources.prefect.one_task import TaskReader
from monitor.sources.prefect.order import Call, Order
from monitor.sources.prefect.replies import TaskRun
from monitor.sources.prefect.tries import Json


class Tasks:
    def __init__(self, account: Account) -> None:
        self.documents: dict[str, Json] = {}  # by name; each is replaced, and never changed
        self.order = Order()
        self.passed_limits: dict[str, str] = {}  # that it did not hold throughout, by a task's id
        self._it, self._names = account, Names()
        self._identities: dict[str, object] = {}  # by id, in the order of the calls
        self._shown: list[str] = []
        self._places = defaultdict[str, list[int]](list)  # by name; several if the flow was tried again
        self._readers = defaultdict[str, set[str]](set)  # by id, the names whose documents rest on it
        self._awaited: set[str] = set()  # ids that tasks were called in, and that Prefect has not listed
        self._stated: dict[str, Json] = {}  # without guessed parents
        self._pauses = [(a.timestamp, b.timestamp) for a, b in pairwise(account.states) if a.type == "PAUSED"]
        self.follow(account, account.tasks)

    def follow(self, account: Account, changed: Collection[str]) -> bool:
        """Takes the ids of the tasks with news. If this is False, start afresh: more has changed."""
        before, self._it = self._it, account
        ids = [it for it in changed if it in account.tasks]
        new = sorted((account.tasks[it] for it in ids if it not in self._identities), key=_call_order)
        touched = [self._names.by_id[it] for it in self._shown[-1:] if new]  # it may rest on the next
        if (
            (before.run, before.link, before.states) != (account.run, account.link, account.states)
            or any(self._identities[it] != self._identity(it) for it in ids if it in self._identities)
            or not self._add(new)
        ):
            return False
        for task in ids:
            touched += [*self._readers.get(task, ()), self._names.by_id.get(task, "")]
        names = sorted({it for it in touched if it in self._places}, key=self._places.__getitem__)
        calls = [call for it in names if (call := self._work_out(it))]
        for name in [*names, *self.order.take(calls).difference(names)]:
            it, more = self._stated[name], self.order.guessed.get(name)
            self.documents[name] = (
                it | {"own_after": it["after"], "after": it["after"] + more} if more else it
            )
        return True

    def _identity(self, task_id: str) -> object:
        """What its name and its place rest on."""
        it, children = self._it.tasks[task_id], self._it.children.get(task_id)
        call = it.due_at, it.called_in, it.flow_run_run_count, it.child_id is None
        return call, it.name, it.task_key, it.dynamic_key, children and children[-1][1]

    def _add(self, new: list[TaskRun]) -> bool:
        """False if that would move or rename an earlier task."""
        tasks, names, last = self._it.tasks, self._names.by_id, next(reversed(self._identities), None)
        if any(it.id in self._awaited or (last and _call_order(it) < _call_order(tasks[last])) for it in new):
            return False
        # A task that another calls is part of that one's work.
        shown = [it for it in new if it.child_id or it.called_in not in tasks]
        children = {it.id: its[-1][1] for it in shown if (its := self._it.children.get(it.id))}
        if not self._names.extend(shown, children, self._it.usually_mapped):
            return False
        for task in shown:
            self._places[names[task.id]].append(len(self._shown))
            self._shown.append(task.id)
        for task in new:
            self._identities[task.id] = self._identity(task.id)
            if task.called_in in names:
                names.setdefault(task.id, names[task.called_in])
            elif task.called_in:
                self._awaited.add(task.called_in)
        return True

    def _work_out(self, name: str) -> Call | None:
        """None where the flow's own code did not call it."""
        first, *again = self._places[name]
        task, document = self._it.tasks[self._shown[first]], self._one_try(first)
        ended_at = (document["attempts"] or [{}])[-1].get("finished_at")
        for place in again:
            before, document = document["attempts"], self._one_try(place)
            document["attempts"] = before + document["attempts"]
            document["retry_limit"] += len(before)
        self._stated[name] = document
        if task.called_in:
            return None
        if holds := self._holds(first, task.due_at):
            document["holds"] = holds
        return Call(name, task.due_at, ended_at, document["after"])

    def _one_try(self, place: int) -> Json:
        names, limits = self._names.by_id, self._it.limits
        task, *following = (self._it.tasks[it] for it in self._shown[place : place + 2])
        name, reader = names[task.id], TaskReader(self._it, names)
        parents = dict.fromkeys(map(names.get, task.parent_ids))  # mostly in order, which is quick to sort
        missing = filterfalse(names.__contains__, task.parent_ids) if None in parents else ()
        for other in [*reader.rests_on(task), *missing]:
            self._readers[other].add(name)
        if task.id in limits.slots and not limits.held_throughout(task):
            self.passed_limits[task.id] = limits.slots[task.id].limit
        else:
            self.passed_limits.pop(task.id, None)
        # By their calls, so that one that is listed later comes last.
        after = sorted((it for it in parents if it and it != name), key=self._places.__getitem__)
        if self._it.run.run_count > 1:  # a name may then mean another call, and make a cycle
            after = [it for it in after if self._places[it] < self._places[name]]
        own = {"name": name, "url": f"{self._it.link}/runs/task-run/{task.id}", "after": after}
        return given(own | reader.document(task, next(iter(following), None)))

    def _holds(self, place: int, called_at: datetime) -> list[Json]:
        """A pause held the task that was called next."""
        if not (until := bisect_right(self._pauses, called_at, key=itemgetter(0))):
            return []
        earlier = (self._shown[it] for it in reversed(range(place)))
        last = next((self._it.tasks[it] for it in earlier if self._is_a_call(it)), None)
        since = bisect_right(self._pauses, last.due_at, key=itemgetter(0)) if last else 0
        return [
            {"started_at": at, "finished_at": max(called_at, end)} for at, end in self._pauses[since:until]
        ]

    def _is_a_call(self, task_id: str) -> bool:
        first = self._shown[self._places[self._names.by_id[task_id]][0]]
        return first == task_id and not self._it.tasks[task_id].called_in


def _call_order(task: TaskRun) -> tuple[datetime, str]:
    return task.due_at, task.id
