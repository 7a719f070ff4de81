from fnmatch import fnmatchcase
from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from analytics.deliveries.record import faults
from analytics.models import Note, Receiver
from analytics.sla.keeper import bring_up_to_date
from monitor.lib import terminal
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import printable
from monitor.lib.wording import count
from monitor.sources.old_dbt_names import Joined, join_old_dbt_runs

RECORDING_SECONDS = 5


class Command(terminal.Command):
    help = "Join the runs that dbt-ol stored under its own names to their dbt project's history."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--dry-run", action="store_true", help="say what would change, and change nothing"
        )

    def handle(self, *args: Any, dry_run: bool, **options: Any) -> None:
        while not bring_up_to_date(RECORDING_SECONDS):  # the record keeps what it knows of the old runs
            if faults:
                raise Refusal("nothing is joined while the record of deliveries cannot be brought up to date")
        with transaction.atomic():
            joined, statements = join_old_dbt_runs(terminal.user_name())
            for it in joined:
                _follow(it)
                known = f", of which {it.known:,} had come by artifacts too" * bool(it.known)
                self.stdout.write(printable(f"{it.old} → {it.new}: {count(len(it.run_ids), 'run')}{known}."))
            if statements:
                self.stdout.write(f"Removed {count(statements, 'scenario')} that held only a model's SQL.")
            transaction.set_rollback(dry_run)
        if not (joined or statements):
            self.stdout.write("Nothing is stored under the old names.")
        elif dry_run:
            self.stdout.write("This was a dry run, so nothing has changed.")


def _follow(joined: Joined) -> None:
    for old, new in joined.run_ids.items():
        Note.objects.filter(run_id=old).update(run_id=new)
    for receiver in Receiver.objects.all():
        is_following = any(
            fnmatchcase(name, it) for name in (joined.old.name, str(joined.old)) for it in receiver.scenarios
        )
        if is_following and str(joined.new) not in receiver.scenarios:
            receiver.scenarios.append(str(joined.new))
            receiver.save(update_fields=["scenarios"])
