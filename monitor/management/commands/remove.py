from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from monitor.importing.removing import remove_import, remove_run
from monitor.lib import terminal
from monitor.lib.refusals import Refusal, quote
from monitor.lib.terminal import printable
from monitor.models import Import, Run
from monitor.store.lookup import find_run


class Command(terminal.Command):
    help = "Remove runs for good, singly or all those of an import."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("runs", metavar="RUN", nargs="*", help="an id, or SCENARIO/KEY")
        parser.add_argument(
            "--import", type=int, metavar="ID", help="the runs that this import made or replaced"
        )
        parser.add_argument("--reason", default="", help="for the log")

    def handle(self, *args: Any, runs: list[str], reason: str, **options: Any) -> None:
        if bool(runs) == (options["import"] is not None):
            raise Refusal("name the runs to remove, or an import with --import")
        who = terminal.user_name()
        if not runs:
            if (its_import := Import.objects.filter(id=options["import"]).first()) is None:
                raise Refusal(f"there is no import {options['import']}; the Import page lists them")
            text = remove_import(its_import, who, reason).text
            self.stdout.write(printable(f"{text[0].upper()}{text[1:]}."))
            return
        with transaction.atomic():
            names = {run: printable(str(run)) for run in map(_exactly, runs)}
            for run in names:
                remove_run(run, who, reason)
        for run, name in names.items():
            self.stdout.write(f"Removed run {run.id}, {name}.")


def _exactly(reference: str) -> Run:
    run = find_run(reference)
    if reference != str(run.id) and not reference.endswith(f"/{run.key}"):
        raise Refusal(
            f"{quote(reference)} is a scenario; name the run to remove by its id, or as SCENARIO/KEY"
        )
    return run
