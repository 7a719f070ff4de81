from typing import Any

from monitor.lib import tasker_exec, terminal


class Command(terminal.Command):
    """Only for the list of commands and their help: `tasker_site.cli` runs it before Django loads."""

    help = "Run a command or a dbt build, and report it live."

    def print_help(self, *args: Any) -> None:
        self.stdout.write(tasker_exec.__doc__)
