"""Every screen of a scenario with 30 runs, from a real server and in a cold browser."""

import json
import os
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any

import httpx
from django.conf import settings
from django.db.models import F
from playwright.sync_api import Browser, Page, sync_playwright

from bench.graphs import run_document
from bench.harness import (
    admin_session,
    as_lines,
    chromium,
    empty_tables,
    import_bytes,
    serving,
    sql,
    verdict,
)
from monitor.documents.defaults import settle
from monitor.documents.rewind import rewound
from monitor.documents.validation import validated
from monitor.models import Run, Scenario
from monitor.store.write import store
from tasker_site.database import database

RUNS, ROUNDS = 30, 9
SIZES = (2000, 10_000)


def fill(tasks: int) -> dict[str, str]:
    """A run a day, a step in their durations, and the last one half done. Gives the addresses."""
    empty_tables()
    now, documents = datetime.now(UTC), []
    for number in range(RUNS):
        start = now - timedelta(days=RUNS - 1 - number, seconds=tasks / 3)
        documents.append(run_document(tasks, number=number, start=start, pace=1.3 if number > 20 else 1))
    import_bytes("runs.jsonl", as_lines(documents[:-1]))
    plan = validated(json.loads(json.dumps(documents[-1])))
    settle(plan)
    store([rewound(plan, now)])
    sql("VACUUM ANALYZE")
    going, ended = Run.objects.order_by("-listed_at")[:2]
    task = ended.tasks.order_by("-level")[0].id
    return {
        "Dashboard": "/",
        "Dashboard, 7 days": "/?hours=168",
        "Dashboard, one ended run": f"/?run={ended.id}",
        "Monitor": "/monitor/",
        "panel with a path": f"/monitor/?run={ended.id}&task={task}&path=1",
        "timeline": f"/runs/{ended.id}/",
        "timeline, running run": f"/runs/{going.id}/",
        "graph": f"/runs/{ended.id}/graph/",
        "graph with a panel": f"/runs/{ended.id}/graph/?task={task}",
        "parallelism": f"/runs/{ended.id}/parallelism/",
        "scenario's home": ended.scenario.get_absolute_url(),
        "Stats": "/stats/",
        "Task statistics": f"/stats/tasks/{task}/",
        "Bottlenecks": "/stats/bottlenecks/?period=30d",
    }


def answer(
    client: httpx.Client, address: str, before: Callable[[], object] = lambda: None, rounds: int = ROUNDS
) -> float:
    def once() -> float:
        before()
        began = time.perf_counter()
        client.get(address).raise_for_status()
        return time.perf_counter() - began

    return median(once() for _ in range(rounds))


def outdate() -> None:
    """As a write does, so that the server can share nothing with the request before."""
    Run.objects.update(revision=F("revision") + 1)
    Scenario.objects.update(changed_at=datetime.now(UTC))


def cold_load(browser: Browser, server: str, cookie: dict[str, Any], address: str, ready: str) -> float:
    def once() -> float:
        outdate()
        with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
            context.add_cookies([cookie])
            page: Page = context.new_page()
            began = time.perf_counter()
            page.goto(server + address, wait_until="commit")
            page.wait_for_function(f"() => {ready}")
            return time.perf_counter() - began

    return median(once() for _ in range(5))


def in_a_browser(server: str, session: str, pages: dict[str, str], judged: bool) -> None:
    cookie = {"name": settings.SESSION_COOKIE_NAME, "value": session, "url": server}
    drawn = "document.querySelector(':is(.main-svg, .sketch) .trace') !== null"
    painted = "document.querySelector('.graph-note')?.textContent || document.querySelector('.node') !== null"
    usable = "document.querySelector('#task-rows') && document.querySelector('#live-status')?.textContent"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        for name, ready, most in (
            ("Monitor", usable, 1),
            ("timeline", drawn, 2.5),
            ("graph", painted, 2.5),
            ("Dashboard", drawn, None),
        ):
            taken = cold_load(browser, server, cookie, pages[name], ready)
            print(
                f"  cold browser, {name:12}{taken:5.2f} s {verdict(taken, most) if most and judged else ''}"
            )


def main() -> None:
    session, smaller = admin_session(), {}
    with (
        serving() as server,
        httpx.Client(base_url=server, cookies={settings.SESSION_COOKIE_NAME: session}) as client,
    ):
        for tasks in SIZES:
            pages = fill(tasks)
            print(f"{tasks:,} tasks and {RUNS} runs")
            for name, address in pages.items():
                first, again = answer(client, address, outdate), answer(client, address)
                growth = f"{first / smaller[name]:5.1f}×" if name in smaller else ""
                print(f"  {name:26}{first * 1000:5.0f} ms, shared {again * 1000:4.0f} ms {growth}")
                smaller.setdefault(name, first)
            in_a_browser(server, session, pages, judged=tasks == SIZES[0])


if __name__ == "__main__":
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop in this thread
    with database():
        main()
