from collections import Counter
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from monitor.lib import terminal
from monitor.lib.refusals import Refusal
from monitor.lib.wording import count, listing, plain
from tasker_site import retention


class Command(terminal.Command):
    help = "Remove old runs, samples and alerts for good."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--days", type=float, help="how many to keep (default: TASKER_KEEP_DAYS)")
        parser.add_argument("--dry-run", action="store_true", help="only count what would go")
        self.add_json_option(parser)

    def handle(self, *args: Any, days: float | None, dry_run: bool, **options: Any) -> None:
        if days is None and not settings.TASKER_KEEP_DAYS:
            raise Refusal("everything is kept; give --days, or set TASKER_KEEP_DAYS")
        cutoff = retention.cutoff(settings.TASKER_KEEP_DAYS if days is None else days)
        gone = Counter(retention.due(cutoff) if dry_run else dict.fromkeys(retention.NOUNS, 0))
        if not dry_run:
            with self.console(errors=True).status("Removing") as status:
                for kind, number in retention.prune(cutoff):
                    gone[kind] += number
                    status.update(f"Removed {count(gone[kind], retention.NOUNS[kind])}")
        if options["json"]:
            return self.print_json({"before": cutoff, "dry_run": dry_run, **gone})
        what = plain(listing([count(n, retention.NOUNS[kind]) for kind, n in gone.items() if n], len(gone)))
        verb = "Would remove" if dry_run else "Removed"
        return self.console().print(f"{verb} {what or 'nothing'} from before {cutoff:%Y-%m-%d %H:%M} UTC.")
