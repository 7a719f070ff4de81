import itertools
import os
import socket
from contextlib import ExitStack, closing
from typing import Any

import httpx
import psycopg
from django.core.management.base import CommandParser

from analytics.resources.gauges import HostGauge, PostgresGauge
from analytics.resources.sampler import Deliver, sample, to_console, to_database
from monitor.lib import terminal
from monitor.lib.refusals import Refusal
from monitor.lib.wording import count, duration
from tasker_site.database import checked_database_url, database


class Command(terminal.Command):
    help = "Record this host's CPU, memory and I/O wait, and a PostgreSQL server's activity."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--every", type=float, default=10, metavar="SECONDS", help="default: 10")
        parser.add_argument("--count", type=int, metavar="N", help="stop after N readings (default: never)")
        parser.add_argument("--name", default=socket.gethostname(), help="what to call this host")
        parser.add_argument("--no-host", action="store_true", help="leave this host out")
        parser.add_argument(
            "--postgres",
            metavar="URL",
            help="a server to watch; keep its password in PGPASSWORD or ~/.pgpass",
        )
        parser.add_argument("--postgres-name", metavar="NAME", help="what to call that server")
        parser.add_argument(
            "--to", metavar="URL", help="send to the console at URL, with an operator's token in TASKER_TOKEN"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if not 0.1 <= options["every"] <= 86400:
            raise Refusal("--every should be from 0.1 to 86400 seconds")
        if options["count"] is not None and options["count"] < 1:
            raise Refusal("--count should be 1 or more")
        with ExitStack() as stack:
            deliver, gauges = _destination(stack, options["to"]), _gauges(stack, options)
            sources = " and ".join(gauge.source for gauge in gauges)
            print(
                terminal.printable(
                    f"Sampling {sources} every {duration(options['every'])} (Ctrl-C stops it)"
                ),
                flush=True,
            )
            rounds = range(options["count"]) if options["count"] else itertools.count()
            if left := sample(gauges, deliver, options["every"], rounds):
                raise Refusal(f"{count(left, 'sample')} could not be delivered")


def _destination(stack: ExitStack, url: str | None) -> Deliver:
    if url is None:
        stack.enter_context(database())
        return to_database
    if not url.startswith(("http://", "https://")):
        raise Refusal("--to should look like https://tasker.example.org")
    if not (token := os.environ.get("TASKER_TOKEN", "").strip()):
        raise Refusal(
            "--to needs an operator's token in TASKER_TOKEN; `tasker token USER --role operator` makes one"
        )
    try:
        client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=10)
    except httpx.InvalidURL as error:
        raise Refusal(f"--to: {error}") from None
    return to_console(stack.enter_context(client))


def _gauges(stack: ExitStack, options: dict[str, Any]) -> list[HostGauge | PostgresGauge]:
    if not all(
        0 < len(name) <= 250 for name in (options["name"], options["postgres_name"]) if name is not None
    ):
        raise Refusal("a name should have 1 to 250 characters")
    gauges: list[HostGauge | PostgresGauge] = [] if options["no_host"] else [HostGauge(options["name"])]
    if options["postgres"] is not None:
        try:
            server = PostgresGauge(
                checked_database_url(options["postgres"], "--postgres"), options["postgres_name"]
            )
        except psycopg.OperationalError as error:
            raise Refusal(f"--postgres: {error}") from None
        gauges.append(stack.enter_context(closing(server)))
    if not gauges:
        raise Refusal("with --no-host, name a server with --postgres")
    return gauges
