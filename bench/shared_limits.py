"""Applies the first advice where it says, and really runs again, under limits that are shared."""

from collections.abc import Callable
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from statistics import median

from bench import HOME
from bench.contention import tasker
from bench.harness import serving, sql, verdict
from monitor.dispatch import capacities
from monitor.dispatch.starting import start_runs
from monitor.models import Capacity, Scenario
from tasker_site.database import database
from tests.processes import until

RUNS, WEEKS = 2, count()
GOING = "SELECT 1 FROM monitor_run WHERE finished_at IS NULL"


def write(name: str, head: str, tasks: int, seconds: float, more: str = "") -> None:
    listed = "".join(f"  - {{name: t{number}, shell: sleep {seconds}{more}}}\n" for number in range(tasks))
    (file := Path(HOME.name, f"{name}.yaml")).write_text(f"scenario: {name}\n{head}\ntasks:\n{listed}")
    tasker("apply", str(file))


def start(name: str, dates: int = 1) -> int:
    """Gives the run of the last date."""
    first, scenario = date(2025, 1, 1) + timedelta(weeks=next(WEEKS)), Scenario.objects.get(name=name)
    return start_runs(scenario, "bench", first, first + timedelta(dates - 1))[-1].id


def set_limit(value: int, **which: object) -> None:
    capacities.change(Capacity.objects.get(**which).id, {"limit": value}, "bench", "")


def carry_out(setting: dict) -> None:
    if page := (edit := setting["edit"])["page"]:
        set_limit(setting["value"], id=page.split("/")[-3])
        return
    lines = (file := Path(edit["file"])).read_text().splitlines()
    old = lines[edit["line"] - 1]
    lines[edit["line"] - 1] = old.removesuffix(old.lstrip()) + edit["text"]
    file.write_text("\n".join(lines))
    tasker("apply", str(file))


def judge(case: str, run: Callable[[], int]) -> None:
    def timed() -> tuple[int, float]:
        run_id = run()
        until(lambda: not sql(GOING))
        return run_id, sql("SELECT duration FROM monitor_run WHERE id = %s", run_id)[0][0]

    run_id, before = timed()
    first = tasker("advise", str(run_id))["advice"][0]
    for setting in first, *first["along_with"]:
        carry_out(setting)
    saved = before - median(timed()[1] for _ in range(RUNS))
    off = 100 * abs(saved / first["saves"] - 1)
    print(f"{case}, {before:.1f} s. {first['text']}")
    print(f"  It saved {saved:.1f} s: {off:.0f}% from what it said {verdict(off, 25)}", flush=True)
    set_limit(32, scope="installation")


def behind_another() -> int:
    start("hog")
    until(lambda: sql("SELECT count(*) FROM monitor_execution")[0][0] >= 2)
    return start("guest")


if __name__ == "__main__":
    with database(), serving():
        write("wide", "", 48, 4)
        judge("The installation's limit", lambda: start("wide"))
        write("capped", "limit: 24", 48, 4)
        judge("A limit just below the installation's", lambda: start("capped"))
        write("hog", "connections:\n  dwh:\n    limit: 2", 4, 3, ", connection: dwh")
        write("guest", "", 2, 2, ", connection: dwh")
        judge("A shared connection", behind_another)
        write("lowered", "limit: 8", 8, 2)
        set_limit(2, scope="scenario", scenario__name="lowered")
        judge("An admin's override", lambda: start("lowered"))
        write("backfill", "limit: 2", 4, 2)
        judge("A backfill of three dates", lambda: start("backfill", 3))
