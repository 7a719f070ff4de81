"""How long what-if, advice and a comparison take for 2,000 tasks, and what advice does to other pages."""

import time
from statistics import median, quantiles

import httpx
from django.conf import settings

from bench.harness import admin_session, one_query_page, seconds, serving, sql, verdict
from bench.screens import fill
from monitor.models import Run
from tasker_site.database import database

TASKS, ROUNDS = 2000, 3


def main() -> None:
    fill(TASKS)
    runs = [run.id for run in Run.objects.filter(state="finished").order_by("-listed_at")]
    cookies = {settings.SESSION_COOKIE_NAME: admin_session()}
    with (
        serving() as server,
        httpx.Client(base_url=server, cookies=cookies, trust_env=False, timeout=60) as client,
    ):

        def get(address: str) -> float:
            return seconds(lambda: client.get(address).raise_for_status())

        def cold(address: str) -> float:
            """Each time of a run that nobody has looked at."""
            return median(get(address.format(runs.pop(0))) for _ in range(ROUNDS))

        while (
            sql("SELECT count(*) FROM analytics_storedtrial")[0][0] < 4
        ):  # the forecaster is at work, as ever
            time.sleep(1)
        unit = one_query_page(server)
        changes = "limit=64&scale=build_table_000500=0.5"
        for name, address, most in (
            ("what-if, API", f"/api/v1/runs/{{}}/whatif/?{changes}", 1),
            ("advice, API", "/api/v1/runs/{}/advice/", 10),
            ("compare, API", "/api/v1/runs/{}/compare/", 10),
            ("what-if, page", f"/runs/{{}}/whatif/?{changes}", 1),
        ):
            took = cold(address)
            print(f"{name:16}{took:5.2f} s {verdict(took, most)}, {took / unit:.0f}× a probe", flush=True)
        while sql("SELECT 1 FROM analytics_storedadvice WHERE report IS NULL"):
            time.sleep(1)
        idle, busy = [get("/monitor/") for _ in range(30)], []
        get(f"/runs/{(run := runs.pop(0))}/whatif/")
        while not sql("SELECT 1 FROM analytics_storedadvice WHERE run_id = %s AND report IS NOT NULL", run):
            busy.append(get("/monitor/"))
        slower = median(busy) / median(idle), quantiles(busy, n=20)[-1] / median(idle)
        print(
            "The Monitor while advice is worked out: median {:.2f}×, p95 {:.2f}× its idle median".format(
                *slower
            )
        )


if __name__ == "__main__":
    with database():
        main()
