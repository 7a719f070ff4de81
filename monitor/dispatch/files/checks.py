"""Finds every mistake in a scenario file, each with its line."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.analysis.levels import levels
from monitor.dispatch.files.schema import MAX_TASKS, Connection, Group, Levers, Milestone, ScenarioFile, Task
from monitor.dispatch.files.tree import Place, Tree
from monitor.dispatch.running.job import SQL_PARAMETER, SQL_PARAMETERS, is_our_setting
from monitor.refusals import MAX_EDGES, Refusal, quote

PYTHON_NAME = re.compile(r"[^\W\d]\w*(\.\w+)*:\w+(\.\w+)*")
SQL_TEXT = re.compile(
    r"""\b[eE]'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|(\$(?:[^\W\d]\w*)?\$).*?\1|--[^\n]*|/\*.*?\*/""", re.DOTALL
)
OTHERS_WORDS = {
    "retries": "retry_limit",
    "depends_on": "after",
    "needs": "after",
    "command": "shell",
    "cron": "schedule",
}
PARTS: dict[object, Any] = {
    "tasks": Task,
    "groups": Group,
    "connections": Connection,
    "milestones": Milestone,
}
MOST_HINTS = 20  # each looks at every name
IN_OUR_WORDS = {
    "model_type": "should be keys with their values",
    "dict_type": "should be names, each with its settings",
    "list_type": "should be a list",
    "string_type": "should be text; if it starts with [ or {, or holds a colon and a space, put it in quotes",
    "too_short": "should not be empty",
    "string_pattern_mismatch": "holds a character that it may not",
}


def shaped(tree: Tree) -> ScenarioFile | None:
    """As much of the file as has the right shape, so that the other checks can go on."""
    data = tree.data
    if not isinstance(data, dict):
        if not tree.mistakes:
            tree.complain((), "a scenario file has the keys `scenario` and `tasks`")
        return None
    if isinstance(data.get("tasks"), list) and len(data["tasks"]) > MAX_TASKS:
        tree.complain(("tasks",), f"a scenario may have at most {MAX_TASKS:,} tasks")
        return None
    for first in (True, False, False, False):
        try:
            return ScenarioFile.model_validate(data)
        except ValidationError as error:
            for problem in error.errors():
                if first:
                    tree.complain(problem["loc"], _described(problem, data))
                with suppress(LookupError, TypeError, AttributeError):
                    _mend(data, problem["loc"])
    return None


def check(
    file: ScenarioFile, tree: Tree, connections: Mapping[str, Connection], installation: Levers
) -> None:
    """`connections` are all that the file may use: its own, and those of other scenarios."""
    names, members = {task.name for task in file.tasks}, file.members()
    seen: set[str] = set()
    for at, task in enumerate(file.tasks):
        place, who = ("tasks", at), f"task {quote(task.name)}"
        if task.name in seen:
            tree.complain(place, f"the task name {quote(task.name)} is used twice")
        seen.add(task.name)
        _check_names(tree, (*place, "after"), task.after, names, f"{who} comes after an unknown task")
        _check_names(tree, (*place, "exclusive"), task.exclusive, names, f"{who} excludes an unknown task")
        connection = connections.get(task.connection or "")
        for key, text in _action_mistakes(task, connection):
            tree.complain((*place, key), f"{who} {text}")
        loads = {
            "the installation": installation,
            "the scenario": file,
            f"group {task.group}": file.groups.get(task.group or ""),
            f"connection {task.connection}": connection,
        }
        for owner, levers in loads.items():
            if levers and levers.load and task.weight > levers.load:
                tree.complain(
                    (*place, "weight"),
                    f"{who} weighs {task.weight:g}, more than the load of {owner} ({levers.load:g})",
                )
    for name, group in file.groups.items():
        filled = {other for other, its in members.items() if its}
        _check_names(
            tree,
            ("groups", name, "after"),
            group.after,
            filled,
            f"group {quote(name)} comes after a group with no task:",
        )
        if not members[name]:
            tree.complain(
                ("groups", name), f"no task is in the group {quote(name)}{_hint(tree, name, filled)}"
            )
    for name, connection in file.connections.items():
        if connection.url_env and is_our_setting(connection.url_env):
            tree.complain(
                ("connections", name, "url_env"),
                f"{connection.url_env} is the console's own setting, which tasks do not get",
            )
    for at, milestone in enumerate(file.milestones):
        _check_names(
            tree,
            ("milestones", at, "tasks"),
            milestone.tasks,
            names,
            f"milestone {quote(milestone.name)} has an unknown task",
        )
        if milestone.name in (other.name for other in file.milestones[:at]):
            tree.complain(("milestones", at), f"the milestone name {quote(milestone.name)} is used twice")
    _check_graph(file, tree, names, members)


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
            tree.complain((*place, at), f"{text} {quote(name)}{_hint(tree, name, known)}")


def _hint(tree: Tree, name: str, known: Collection[str]) -> str:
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


def _described(problem: ErrorDetails, data: dict[str, Any]) -> str:
    place, kind = problem["loc"], problem["type"]
    key = next((part for part in reversed(place) if isinstance(part, str)), "the file")
    owner = ""
    with suppress(LookupError, TypeError):
        owner = f"task {quote(data['tasks'][place[1]]['name'])}: " if place[0] == "tasks" else ""
    if kind == "extra_forbidden":
        known = (PARTS[place[0]] if len(place) > 1 else ScenarioFile).model_fields
        close = get_close_matches(OTHERS_WORDS.get(key, key), known, 1)
        return f"{owner}unknown key {quote(key)}; " + (
            f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
        )
    if kind == "missing":
        return f"{owner}`{key}` is missing"
    text = IN_OUR_WORDS.get(kind) or re.sub(
        r"^(Value error, |Input |String |List )|, unable to .*", "", problem["msg"]
    )
    return f"{owner}`{key}` {text}"


def _mend(data: dict[str, Any], place: Place) -> None:
    """Puts something harmless where a mistake was."""
    stand_ins = {
        "scenario": "?",
        "name": f"?{place}",
        "shell": "?",
        "python": "a:b",
        "sql": "?",
        "url_env": "URL",
    }
    if len(place) == 2:
        data[str(place[0])][place[1]] = {"name": f"?{place}", "shell": "?"} if place[0] == "tasks" else {}
        return
    holder, key = (data, place[0]) if len(place) == 1 else (data[str(place[0])][place[1]], place[2])
    known = (PARTS[place[0]] if len(place) > 1 else ScenarioFile).model_fields
    if key in stand_ins and key in known:
        holder[key] = stand_ins[str(key)]
    elif place[0] == "milestones" and key == "tasks":
        data["milestones"] = []
    else:
        holder.pop(str(key), None)
