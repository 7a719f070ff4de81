"""What an attempt runs, and with what around it."""

import os
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from monitor.lib.tasker_exec import home_folder

SQL_PARAMETERS = ("date", "iteration", "run", "task", "try")
SQL_PARAMETER = re.compile(r"%\((\w+)\)s")
OUR_SETTING = re.compile(
    r"TASKER_.*|DATABASE_URL|DJANGO_SETTINGS_MODULE|(AIRFLOW|DAGSTER|PREFECT)(_[A-Z0-9]+)*_(PASSWORD|TOKEN)"
)
SHELL_OPENING = (
    "read -r _ || exit; exec </dev/null; unset GROUPS; "  # bash would ignore a script's own GROUPS
)
PLAIN_COMMAND = re.compile(r"\s*[\w.-]*/[\w./-]+( +[\w./=:,@%+-]+)*\s*", re.ASCII)
MARKER = "TASKER_TASK_MARK"  # every process of a task inherits it, whichever group it moves to


@dataclass(frozen=True)
class Job:
    token: str  # of this attempt alone
    folder: str
    variables: dict[str, str]
    timeout: int | None = None
    shell: str | None = None
    python: str | None = None
    sql: list[str] | None = None
    url_env: str | None = None

    @property
    def number(self) -> int:
        return int(self.variables["TASKER_TRY"])

    def plain_command(self) -> list[str] | None:
        """The words of a script that is only a program's path and arguments, in which a shell has no part."""
        if self.shell and PLAIN_COMMAND.fullmatch(self.shell) and "BASH_ENV" not in inherited_environment():
            return self.shell.split()
        return None

    def command(self) -> list[str]:
        """It waits for a line on its input, so that it can load while its start is being recorded."""
        if self.shell is not None:
            # Without a trap of its own, bash runs an EXIT trap at once, while its program is still at work.
            patience = "trap 'exit 143' TERM; " if re.search(r"\btrap\b", self.shell) else ""
            return [*_shell(), "-o", "pipefail", "-ec", f"{SHELL_OPENING}{patience}{self.shell}"]
        # -P: a module in the scenario's folder must not stand in for one that the runner itself needs.
        runner = [sys.executable, "-u", "-P", "-m"]
        if self.python is not None:
            return [*runner, f"{__package__}.call_python", self.python]
        return [*runner, f"{__package__}.call_sql", self.url_env or "", *(self.sql or ())]

    def environment(self, folder: Path) -> dict[str, str]:
        places = {"TASKER_REPORT": f"{folder}/report", "TASKER_EXEC_FOLDER": _reports()}
        as_a_shell_sets_it = {"PWD": os.path.realpath(self.folder)}
        return inherited_environment() | self.variables | places | as_a_shell_sets_it


def is_our_setting(name: str) -> bool:
    return bool(OUR_SETTING.fullmatch(name))


def wait_for_the_start() -> None:
    """From inside a task. Its input ends without a line if the start is called off."""
    if not os.read(0, 1):
        sys.exit(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def report(word: str, text: str) -> None:
    """From inside a task."""
    with Path(os.environ["TASKER_REPORT"]).open("a", encoding="utf-8", errors="replace") as file:
        print(word, *text.split(), file=file)


@cache
def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not is_our_setting(name)}


@cache
def _reports() -> str:
    return f"{home_folder()}/reports"


@cache
def _shell() -> tuple[str, ...]:
    """Debian's and Ubuntu's sh has no pipefail, so bash stands in, as like that shell as it can be."""
    if Path("/bin/sh").resolve().name == "dash":
        return "/bin/bash", "--norc", "+B", "-O", "xpg_echo", "-O", "inherit_errexit", "-O", "expand_aliases"
    return ("/bin/sh",)
