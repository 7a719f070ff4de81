"""The run page and what-if of a run of 50,000 tasks. Given another checkout, it measures that what-if too."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from django.conf import settings
from playwright.sync_api import Browser, sync_playwright

from bench.graphs import run_document
from bench.harness import admin_session, as_lines, chromium, import_bytes, serving, sql, verdict
from tasker_site.database import database

SIZES, LOADS = (5000, 50_000), 3
RECEIVED = """
() => [...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]
    .filter(it => !it.name.includes("plotly")).reduce((sum, it) => sum + it.decodedBodySize, 0)
"""


def page_load(browser: Browser, address: str, cookie: dict) -> tuple[float, int]:
    """Until it has its diagnosis and its timeline, with nothing cached on either side; and the bytes."""
    sql("UPDATE monitor_run SET revision = revision + 1")
    with browser.new_context() as context:
        context.add_cookies([cookie])
        page, began = context.new_page(), time.perf_counter()
        page.goto(address, wait_until="commit")
        page.wait_for_function("() => document.querySelector('.timeline-chart .trace')", timeout=120_000)
        took = time.perf_counter() - began
        assert page.locator("#diagnosis .answer").inner_text()
        return took, page.evaluate(RECEIVED)


def pages() -> None:
    runs = [import_bytes("run.json", as_lines([run_document(size)])).runs[0].id for size in SIZES]
    sql("VACUUM ANALYZE")
    session, found = admin_session(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium())
        for run_id in runs:
            loads = []
            for _ in range(LOADS):
                # With no advice or forecast at work beside it.
                with serving("--no-background", "--no-dispatcher") as server:
                    cookie = {"name": settings.SESSION_COOKIE_NAME, "value": session, "url": server}
                    page_load(browser, f"{server}/runs/{runs[0]}/", cookie)  # the server loads its code
                    loads.append(page_load(browser, f"{server}/runs/{run_id}/", cookie))
            found.append([median(its) for its in zip(*loads, strict=True)])
    (small, _), (large, size) = found
    print(
        f"The run page: {small:.2f} s with {SIZES[0]:,} tasks, and {large:.2f} s with {SIZES[1]:,}:"
        f" {large / small:.1f}× {verdict(large / small, 3)}; {size / 1e6:.2f} MB {verdict(size / 1e6, 1)}",
        flush=True,
    )


def what_if(checkout: Path) -> tuple[float, float]:
    """The command's processor seconds and peak MiB, on a database of its own."""
    python = checkout.absolute() / ".venv/bin/python"  # another release has other dependencies
    with TemporaryDirectory() as home:
        (file := Path(home, "run.json")).write_bytes(as_lines([run := run_document(SIZES[1])]))
        options = {"cwd": checkout, "env": os.environ | {"TASKER_HOME": home}, "stdout": subprocess.DEVNULL}
        subprocess.run([python, "-m", "compileall", "tasker_site", "monitor", "analytics"], **options)
        subprocess.run([python, "-m", "tasker_site", "import", file], check=True, **options)
        used = []
        for _ in range(LOADS):
            asked = "whatif", run["scenario"], "--limit", "64"
            child = subprocess.Popen([python, "-m", "tasker_site", *asked], **options)
            _, status, it = os.wait4(child.pid, 0)
            assert not status
            used.append((it.ru_utime + it.ru_stime, it.ru_maxrss / 1024))
    return median(it for it, _ in used), median(it for _, it in used)


def main(others: list[str]) -> None:
    ours = what_if(Path())
    print(f"What-if: {ours[0]:.1f} s of processor time, {ours[1]:.0f} MiB")
    for checkout in others:
        theirs = what_if(Path(checkout))
        shares = (f"{a / b:.2f}× {verdict(a / b, 0.334)}" for a, b in zip(ours, theirs, strict=True))
        print(f"  against {theirs[0]:.1f} s and {theirs[1]:.0f} MiB:", *shares)
    with database():
        pages()


if __name__ == "__main__":
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"  # Playwright keeps an event loop in this thread
    main(sys.argv[1:])
