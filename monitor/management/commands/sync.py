import re
from argparse import ArgumentTypeError
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from monitor.documents.schedules import UNITS
from monitor.lib import terminal
from monitor.lib.console_url import how_to_open
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import printable
from monitor.lib.wording import count
from monitor.models import Source
from monitor.services.coordinator import coordinated
from monitor.sources import status
from monitor.sources.following import SourceFollower, sync_once
from monitor.sources.registry import FOLLOWERS, SOURCES
from monitor.store.write import Receipt

MOST_LISTED = 20
CHOICES = {name: option for it in FOLLOWERS.values() for name, option in it.form.options.items()}


class Command(terminal.Command):
    help = "Mirror the runs of an Airflow, a Dagster or a Prefect, once or from now on."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.epilog = (
            "Set AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or AIRFLOW_TOKEN. A viewer's will do."
            " If a Dagster or a Prefect asks for credentials, they begin with DAGSTER_ or PREFECT_."
        )
        add = parser.add_argument
        add("kind", choices=list(FOLLOWERS))
        add("url", metavar="URL", help="of its web interface, such as http://localhost:8080")
        for name, (flag, text) in CHOICES.items():
            add(flag, dest=name, metavar=flag[2:].upper(), action="append", default=[], help=text)
        add("--since", type=_moment, help="a date, a time, or a span such as 30d (default: all history)")
        add("--follow", action="store_true", help="go on until Ctrl-C")
        add("--namespace", default="default", help="default: default")
        add("--credentials", metavar="PREFIX", help="AIRFLOW_TEST reads AIRFLOW_TEST_TOKEN")
        self.add_json_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["follow"] and options["json"]:
            raise Refusal("--follow never ends, so it has no --json")
        form = FOLLOWERS[options["kind"]].form
        for name in (it for it in CHOICES if options[it] and it not in form.options):
            own = " and ".join(flag for flag, _ in form.options.values())
            raise Refusal(
                f"{SOURCES[form.system].title} has no {CHOICES[name][0]}; choose its runs with {own}"
            )
        source = form.of_command(
            options["url"],
            {name: options[name] for name in form.options},
            since=options["since"],
            namespace=options["namespace"],
            credentials=options["credentials"] or form.system.upper(),
        )
        if options["follow"]:
            return self._follow(source)
        runs = self._once(source)
        unread = list(source.unread.order_by("id").values("scenario", "key", "error"))
        if options["json"]:
            self.print_json({"runs": [asdict(receipt) for receipt in runs], "unread": unread})
        else:
            self._summarise(runs, form.noun)
        if unread:
            lines = [f"{it['scenario']}/{it['key']}: {it['error']}" for it in unread[:MOST_LISTED]]
            raise Refusal("\n  ".join([f"{count(len(unread), 'run')} could not be read:", *lines]))
        return None

    def _once(self, source: Source) -> list[Receipt]:
        runs: dict[int, Receipt] = {}
        with self.console(errors=True).status(f"Reading {SOURCES[source.system].title}") as spinner:

            def stored(receipt: Receipt) -> None:
                runs.setdefault(receipt.id, receipt)
                spinner.update(f"{count(len(runs), 'run')} so far")

            is_new = source.current_as_of is None
            try:
                sync_once(source, stored)
            except Refusal:
                if is_new and not runs:  # a mistyped command leaves nothing on the Sources page
                    source.delete()
                raise
        return list(runs.values())

    def _summarise(self, runs: list[Receipt], noun: str) -> None:
        console = self.console()
        new, scenarios = sum(it.created for it in runs), len({it.scenario for it in runs})
        if not runs:
            return console.print("No run is new or has changed.")
        console.print(f"Mirrored {count(len(runs), 'run')} of {count(scenarios, noun)} ({new:,} new).")
        return console.print(how_to_open(runs[0].id), soft_wrap=True)

    def _follow(self, source: Source) -> None:
        console = self.console()

        def stored(receipt: Receipt) -> None:
            if receipt.created:
                console.print(
                    printable(f"Run {receipt.id}, {receipt.scenario}/{receipt.key}"), soft_wrap=True
                )

        console.print(f"Following {source.url} (Ctrl-C stops it)")
        status.record(source, active=True)
        try:
            with coordinated(service := SourceFollower(source, stored)):
                service.run()
        finally:
            status.record(source, active=False)


def _moment(text: str) -> datetime:
    try:
        if span := re.fullmatch(r"(\d{1,4})([dhm])", text):
            return timezone.now() - timedelta(**{UNITS[span[2]]: int(span[1])})
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError("should be such as 2026-03-14, 2026-03-14T06:00:00Z or 30d") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
