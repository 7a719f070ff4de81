from typing import Any

from django.core.management.base import CommandParser

from monitor.models import Run
from monitor.refusals import Refusal, quote
from monitor.store.lookup import find_run
from monitor.store.removal import remove_runs
from tasker_site import terminal
from tasker_site.terminal import printable


class Command(terminal.Command):
    help = "Remove runs for good, such as ones imported in the wrong time zone."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("runs", metavar="RUN", nargs="+", help="an id, or SCENARIO/KEY")

    def handle(self, *args: Any, **options: Any) -> None:
        runs = [_exactly(reference) for reference in options["runs"]]
        names = {run.id: printable(str(run)) for run in runs}
        remove_runs(Run.objects.filter(id__in=names))
        for run_id, name in names.items():
            self.stdout.write(f"Removed run {run_id}, {name}.")


def _exactly(reference: str) -> Run:
    run = find_run(reference)
    if reference != str(run.id) and not reference.endswith(f"/{run.key}"):
        raise Refusal(
            f"{quote(reference)} is a scenario; name the run to remove by its id, or as SCENARIO/KEY"
        )
    return run
