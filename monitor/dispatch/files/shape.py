"""Holds a scenario file against its schema, and says in our words where it differs."""

import re
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.dispatch.files.schema import MAX_TASKS, Awaited, Connection, Group, Milestone, ScenarioFile, Task
from monitor.dispatch.files.tree import Place, Tree
from monitor.lib.refusals import quote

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


def _described(problem: ErrorDetails, data: dict[str, Any]) -> str:
    place, kind = problem["loc"], problem["type"]
    key = next((part for part in reversed(place) if isinstance(part, str)), "the file")
    owner = ""
    with suppress(LookupError, TypeError):
        owner = f"task {quote(data['tasks'][place[1]]['name'])}: " if place[0] == "tasks" else ""
    if kind == "extra_forbidden":
        part = Awaited if len(place) > 3 else PARTS[place[0]] if len(place) > 1 else ScenarioFile
        known = part.model_fields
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
