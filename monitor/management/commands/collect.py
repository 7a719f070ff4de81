from typing import Any

from monitor.lib import terminal
from monitor.sources.commands.folding import collect_and_fold


class Command(terminal.Command):
    help = "Store the reports that `tasker exec` has left on this machine. Any other command does so too."

    def handle(self, *args: Any, **options: Any) -> None:
        collect_and_fold()
