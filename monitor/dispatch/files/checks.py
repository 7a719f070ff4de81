"""Finds the mistakes that a scenario file of the right shape can still have, each with its line."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from monitor.dispatch.files.schema import Connection, Levers, ScenarioFile, Task
from monitor.dispatch.files.tree import Place, Tree
from monitor.dispatch.running.job import SQL_PARAMETER, SQL_PARAMETERS, is_our_setting
from monitor.documents.levels import levels
from monitor.lib.refusals import MAX_EDGES, Refusal, quote

PYTHON_NAME = re.compile(r"[^\W\d]\w*(\.\w+)*:\w+(\.\w+)*")
SQL_TEXT = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|(\$(?:[^\W\d]\w*)?\$).*?\1|--[^\n]*|/\*.*?\*/""", re.DOTALL
)
MOST_HINTS = 20  # each looks at every name


def check(
    file: ScenarioFile, tree: Tree, connections: Mapping[str, Connection], installation: Levers
) -> None:
    """`connections` are all that the file may use: its own, and those of other scenarios."""
    names, members = {task.name for task in file.tasks}, file.members()
    _check_tasks(file, tree, names, connections)
    _check_weights(file, tree, connections, installation)
    _check_groups(file, tree, members)
    _check_milestones(file, tree, names)
    _check_graph(file, tree, names, members)
    for name, connection in file.connections.items():
        if connection.url_env and is_our_setting(connection.url_env):
            mistake = f"{connection.url_env} is the console's own setting, which tasks do not get"
            tree.complain(("connections", name, "url_env"), mistake)


def _check_tasks(
    file: ScenarioFile, tree: Tree, names: set[str], connections: Mapping[str, Connection]
) -> None:
    seen: set[str] = set()
    for at, task in enumerate(file.tasks):
        place, who = ("tasks", at), f"task {quote(task.name)}"
        if task.name in seen:
            tree.complain(place, f"the task name {quote(task.name)} is used twice")
        seen.add(task.name)
        _check_names(tree, (*place, "after"), task.after, names, f"{who} comes after an unknown task")
        _check_names(tree, (*place, "exclusive"), task.exclusive, names, f"{who} excludes an unknown task")
        for key, text in _action_mistakes(task, connections.get(task.connection or "")):
            tree.complain((*place, key), f"{who} {text}")


def _check_weights(
    file: ScenarioFile, tree: Tree, connections: Mapping[str, Connection], installation: Levers
) -> None:
    for at, task in enumerate(file.tasks):
        loads = {
            "the installation": installation,
            "the scenario": file,
            f"group {task.group}": file.groups.get(task.group or ""),
            f"connection {task.connection}": connections.get(task.connection or ""),
        }
        for owner, levers in loads.items():
            if levers and levers.load and task.weight > levers.load:
                mistake = f"weighs {task.weight:g}, more than the load of {owner} ({levers.load:g})"
                tree.complain(("tasks", at, "weight"), f"task {quote(task.name)} {mistake}")


def _check_groups(file: ScenarioFile, tree: Tree, members: dict[str, list[str]]) -> None:
    filled = {name for name, its in members.items() if its}
    for name, group in file.groups.items():
        mistake = f"group {quote(name)} comes after a group with no task:"
        _check_names(tree, ("groups", name, "after"), group.after, filled, mistake)
        if not members[name]:
            mistake = f"no task is in the group {quote(name)}{hint(tree, name, filled)}"
            tree.complain(("groups", name), mistake)


def _check_milestones(file: ScenarioFile, tree: Tree, names: set[str]) -> None:
    for at, milestone in enumerate(file.milestones):
        mistake = f"milestone {quote(milestone.name)} has an unknown task"
        _check_names(tree, ("milestones", at, "tasks"), milestone.tasks, names, mistake)
        if milestone.name in (other.name for other in file.milestones[:at]):
            tree.complain(("milestones", at), f"the milestone name {quote(milestone.name)} is used twice")


def _action_mistakes(task: Task, connection: Connection | None) -> list[tuple[str, str]]:
    mistakes = []
    if sum(action is not None for action in (task.shell, task.sql, task.python)) != 1:
        mistakes.append(("", "needs exactly one of `shell`, `sql` and `python`"))
    if task.python and not PYTHON_NAME.fullmatch(task.python):
        mistakes.append(("python", "should name a function, as in jobs.sales:build"))
    if task.connection and connection is None:
        mistakes.append(
            ("connection", f"uses the connection {quote(task.connection)}, which no scenario declares")
        )
    elif task.sql and not (connection and connection.url_env):
        mistakes.append(("sql", "needs a `connection` that has a `url_env`"))
    for statement in task.sql or ():
        bare = SQL_TEXT.sub(" ", statement)
        if any(SQL_PARAMETER.search(it[0]) for it in SQL_TEXT.finditer(statement)):
            mistakes.append(("sql", "has a parameter inside quotes or a comment, where it is not filled in"))
        elif SQL_PARAMETER.search(bare) and ";" in bare.rstrip("; \n"):
            mistakes.append(("sql", "has a parameter among several statements; give them as a list"))
        for name in sorted(set(SQL_PARAMETER.findall(statement)) - set(SQL_PARAMETERS)):
            mistakes.append(
                ("sql", f"has the unknown parameter {quote(name)}; there are {', '.join(SQL_PARAMETERS)}")
            )
    return mistakes


def _check_names(tree: Tree, place: Place, given: list[str], known: Collection[str], text: str) -> None:
    for at, name in enumerate(given):
        if name not in known:
            tree.complain((*place, at), f"{text} {quote(name)}{hint(tree, name, known)}")


def hint(tree: Tree, name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, 1) if len(tree.mistakes) < MOST_HINTS else []
    return f"; did you mean {close[0]}?" if close else ""


def _check_graph(file: ScenarioFile, tree: Tree, names: set[str], members: dict[str, list[str]]) -> None:
    edges = sum(len(task.after) for task in file.tasks)
    edges += sum(
        len(members[name]) * len(members.get(other, ()))
        for name, group in file.groups.items()
        for other in group.after
    )
    if edges > MAX_EDGES:
        tree.complain(
            ("groups",), f"a scenario may have at most {MAX_EDGES:,} edges, with those of its groups"
        )
        return
    try:
        levels({name: [it for it in parents if it in names] for name, parents in file.parents().items()})
    except Refusal as cycle:
        first = next((at for at, task in enumerate(file.tasks) if f": {task.name} →" in str(cycle)), 0)
        tree.complain(("tasks", first, "after"), str(cycle))
