"""Checks what the tasks of scenario files wait for in other scenarios, and puts those links on the map."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from django.db.models import F

from monitor.dispatch.files.checks import hint
from monitor.dispatch.files.schema import Awaited, ScenarioFile, Task
from monitor.dispatch.files.tree import Place, Tree
from monitor.lib.refusals import quote
from monitor.models import Definition, ScenarioLink
from monitor.store.link_map import ScenarioName, forget_link_map

Node = tuple[ScenarioName, str]  # a task, or with no name the whole run


def check_links(given: Mapping[ScenarioName, tuple[ScenarioFile, Tree]]) -> None:
    """Against each other, and against the applied scenarios that they lead to."""
    files = _with_targets({name: file for name, (file, _) in given.items()})
    tasks = {name: {task.name for task in file.tasks} for name, file in files.items()}
    for name, (file, tree) in given.items():
        for place, task, awaited in _waits(file):
            target, who = awaited.name_from(file.namespace), f"task {quote(task.name)}"
            if target == name and awaited.is_of_same_date:
                what = "itself" if awaited.task in (None, task.name) else "its own run"
                tree.complain(
                    place, f"{who} waits for {what}; use `after`, or `days_before` for an earlier run"
                )
            elif awaited.task and target in tasks and awaited.task not in tasks[target]:
                mistake = f"{who} waits for {quote(awaited.task)}, which is no task of {quote(target[1])}"
                tree.complain((*place, "task"), mistake + hint(tree, awaited.task, tasks[target]))
    waits = any(task.waits_for for file, _ in given.values() for task in file.tasks)
    if waits and not any(tree.mistakes for _, tree in given.values()):
        _check_cycles(given, files)


def state_links(scenario_id: int, file: ScenarioFile | None) -> None:
    """In place of those that it stated before."""
    removed, _ = ScenarioLink.objects.filter(stated_by_id=scenario_id, origin="source").delete()
    links = []
    if file:
        ends = {(*it.name_from(file.namespace), it.task or "", task.name) for _, task, it in _waits(file)}
        links = [
            ScenarioLink(
                upstream_namespace=namespace,
                upstream=upstream,
                upstream_task=upstream_task,
                namespace=file.namespace,
                scenario=file.scenario,
                task=task,
                kind="wait",
                origin="source",
                stated_by_id=scenario_id,
            )
            for namespace, upstream, upstream_task, task in sorted(ends)
        ]
    if ScenarioLink.objects.bulk_create(links) or removed:
        forget_link_map()


def _waits(file: ScenarioFile) -> Iterator[tuple[Place, Task, Awaited]]:
    for at, task in enumerate(file.tasks):
        for number, awaited in enumerate(task.waits_for):
            yield ("tasks", at, "waits_for", number), task, awaited


def _with_targets(files: dict[ScenarioName, ScenarioFile]) -> dict[ScenarioName, ScenarioFile]:
    pending, asked = list(files.values()), set(files)
    current = Definition.objects.filter(version=F("scenario__applied__version"))
    for file in pending:
        for name in {it.name_from(file.namespace) for _, _, it in _waits(file)} - asked:
            asked.add(name)
            if found := current.filter(scenario__namespace=name[0], scenario__name=name[1]).first():
                files[name] = ScenarioFile(**found.content)
                pending.append(files[name])
    return files


def _check_cycles(
    given: Mapping[ScenarioName, tuple[ScenarioFile, Tree]], files: Mapping[ScenarioName, ScenarioFile]
) -> None:
    needs: dict[Node, list[Node]] = {}
    places: dict[tuple[Node, Node], Place] = {}
    for name, file in files.items():
        needs[name, ""] = [(name, task.name) for task in file.tasks]
        needs |= {(name, task): [(name, it) for it in parents] for task, parents in file.parents().items()}
        for place, task, awaited in _waits(file):
            if awaited.is_of_same_date:
                target = awaited.name_from(file.namespace), awaited.task or ""
                needs[name, task.name].append(target)
                places[(name, task.name), target] = place
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        steps = [it for it in pairwise(error.args[1][::-1]) if it in places]
        for at, step in enumerate(steps):
            if step[0][0] in given:
                chain = "; ".join(f"{_named(a)} waits for {_named(b)}" for a, b in steps[at:] + steps[:at])
                given[step[0][0]][1].complain(places[step], f"these could never start: {chain}")


def _named(node: Node) -> str:
    (_, scenario), task = node
    return f"{task} in {scenario}" if task else f"all of {scenario}"
