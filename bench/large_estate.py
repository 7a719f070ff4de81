"""A whole estate on one server: 2,000 linked scenarios, a year of history, 200 running, and 50 viewers."""

import argparse
import asyncio
import json
import time
from bisect import bisect_left
from collections import defaultdict
from itertools import cycle
from math import ceil, inf
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

from django.contrib.auth.models import User

from bench.harness import (
    admin_session,
    database_process,
    memory,
    processor_time,
    server_process,
    serving,
    sql,
    verdict,
)
from bench.viewers import Connection, Viewer
from monitor.accounts.models import Token
from monitor.documents.validation import validated
from monitor.models import Run
from monitor.store.write import store
from tasker_site.database import database
from tests.forecasting import refresh_all_outlooks
from tests.history import repeat
from tests.large_estate import WITH_DEADLINES, Family, families_of, store_days

SEED_DAYS, TEAMS, FAILS_EVERY = 10, 5, 5
WARM_UP = 150  # seconds, in which a server that has just started loads the history of all that is running
# Notes when a run is written, when cards of a run to come are, and when a delivery turns blocked.
# Those cards are withdrawn once nothing above them is running, which is the answer to a run's last change.
STOPWATCH = """
CREATE TABLE noted (
    what text, scenario_id integer, as_of timestamptz, at timestamptz DEFAULT clock_timestamp()
);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
    INSERT INTO noted VALUES (
        TG_ARGV[0], coalesce(new.scenario_id, old.scenario_id),
        coalesce((to_jsonb(new) ->> TG_ARGV[1])::timestamptz, clock_timestamp())
    );
    RETURN NULL;
END$$;
CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON monitor_run INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION note('run', 'heard_at');
CREATE TRIGGER note AFTER INSERT OR UPDATE OF as_of ON analytics_storedoutlook
    FOR EACH ROW WHEN (new.run_id < 0) EXECUTE FUNCTION note('cards', 'as_of');
CREATE TRIGGER note_withdrawal AFTER DELETE ON analytics_storedoutlook
    FOR EACH ROW WHEN (old.run_id < 0) EXECUTE FUNCTION note('withdrawn');
CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON analytics_delivery INITIALLY DEFERRED FOR EACH ROW
    WHEN (new.status = 'blocked' AND old.status <> 'blocked') EXECUTE FUNCTION note('blocked');
"""
BEHIND_THE_CLOCK = """
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds), max(seconds)
FROM analytics_storedoutlook, greatest(date_part('epoch', now() - due_at), 0) seconds WHERE due_at IS NOT NULL
"""
NOTED = """
SELECT what, name, date_part('epoch', as_of), date_part('epoch', at)
FROM noted JOIN monitor_scenario ON id = scenario_id ORDER BY at
"""


class Change(NamedTuple):
    at: float
    family: Family
    document: dict
    is_a_failure: bool = False
    is_its_last: bool = False  # of a run that succeeds


def role_of(family: Family) -> str:
    return "model" if family.number % 2 else "ingest"


def changes_of(family: Family, since: float) -> list[Change]:
    """Each start and end of its running run. In one family of five, the next task to end fails for good."""
    run, found = family.run(role_of(family), 0), []
    for task in run["tasks"]:
        (ended,) = task["attempts"]
        for told in {"started_at": ended["started_at"]}, ended:
            at = told.get("finished_at", told["started_at"]).timestamp()
            news = {
                "scenario": run["scenario"],
                "key": run["key"],
                "tasks": [{"name": task["name"], "attempts": [told]}],
            }
            found.append(Change(at, family, news))
    found.sort(key=lambda it: it.at)
    for place, it in enumerate(found if family.number // 10 % FAILS_EVERY == 0 else ()):
        if it.at > since and "outcome" in (attempt := it.document["tasks"][0]["attempts"][0]):
            attempt["outcome"] = "error"
            return [*found[:place], it._replace(is_a_failure=True)]
    return [*found[:-1], found[-1]._replace(is_its_last=True)]


async def send(link: Connection, change: Change) -> None:
    """It is sent on time, whatever the answers to others do."""
    await asyncio.sleep(change.at - time.time())
    status, said = await link.request("POST /api/v1/runs/", json.dumps(change.document, default=str).encode())
    assert status == 200, said
    link.streams[1].close()


async def measure(server: str, token: str, viewers: list[Viewer], changes: list[Change]) -> None:
    watching = [asyncio.create_task(it.watch()) for it in viewers]
    headers = {"Authorization": f"Bearer {token}", "Content_Type": "application/json"}
    await asyncio.gather(*(send(Connection(server, **headers), it) for it in changes))
    await asyncio.sleep(10)
    for task in watching:
        task.cancel()


def shown_at(viewer: Viewer, stored_at: float) -> float:
    place = bisect_left(viewer.seen, stored_at, key=lambda it: it[1])
    return viewer.seen[place][0] if place < len(viewer.seen) else inf


def tell(what: str, waits: list[float], most: float) -> None:
    p95, prompt = sorted(waits)[ceil(0.95 * len(waits)) - 1], sum(it <= most for it in waits) / len(waits)
    print(
        f"{what:44}{len(waits):6,}: median {median(waits):.2f} s, p95 {p95:.2f} s {verdict(p95, most)};"
        f" {prompt:.1%} in time, the longest {max(waits):.1f} s"
    )


def report(viewers: list[tuple[str, Viewer, set[int]]], changes: list[Change]) -> None:
    """Each viewer comes with its kind of page, and the families that the page shows."""
    noted = defaultdict(list)
    for what, name, as_of, at in sql(NOTED):
        noted[what, name].append((as_of, at))

    def first(what: str, name: str, since: float) -> float:
        return next((at for as_of, at in noted[what, name] if as_of >= since), inf)

    waits, cards, blocked, withdrawn, dashboard = defaultdict(list), [], [], [], viewers[0][1]
    for it in changes:
        stored_at = first("run", it.document["scenario"], it.at)
        for page, viewer, families in viewers:
            waits[page] += [shown_at(viewer, stored_at) - it.at] * (it.family.number in families)
        for name in map(it.family.name, ("report", "export")):
            if it.is_its_last:
                withdrawn.append(shown_at(dashboard, first("withdrawn", name, it.at)) - it.at)
            else:
                cards.append(shown_at(dashboard, first("cards", name, stored_at)) - it.at)
            blocked += [shown_at(dashboard, first("blocked", name, it.at)) - it.at] * it.is_a_failure
    for page, its in waits.items():
        tell(f"A change, until {page} shows it", its, 1)
    tell("A change, until any of them shows it", [it for its in waits.values() for it in its], 1)
    tell("A change, until the deliveries below follow", cards, 5)
    tell("A failure, until they show as blocked", blocked, 5)
    if withdrawn:
        tell("A run's end, until their cards are withdrawn", withdrawn, 5)


def viewers_of(server: str, families: list[Family]) -> list[tuple[str, Viewer, set[int]]]:
    every, pages = {it.number for it in families}, []
    pages += [("the Dashboard", "/", every)] * 15 + [("the Monitor", "/monitor/", every)] * 10
    for _, team in zip(range(15), cycle(range(TEAMS))):
        address = f"/?{urlencode({'owner': f'team {team}'})}"
        pages.append(("a team's Dashboard", address, {it for it in every if it % 10 == team}))
    for it in families[10:20]:
        run = Run.objects.filter(scenario__name=it.name(role_of(it))).latest("listed_at")
        pages.append(("its run's page", run.get_absolute_url(), {it.number}))
    return [(page, Viewer(server, admin_session(), address), shown) for page, address, shown in pages]


def set_up(scenarios: int, running: int, days: int) -> list[Family]:
    """Those that are running come last, or their runs would be over before it begins."""
    store_days(families_of(scenarios, running), range(WITH_DEADLINES + SEED_DAYS, WITH_DEADLINES, -1))
    repeat(Run.objects.all(), days // SEED_DAYS - 1, days_apart=SEED_DAYS)
    sql("VACUUM ANALYZE")
    for chosen in slice(running, None), slice(running):
        store_days(families := families_of(scenarios, running)[chosen], range(WITH_DEADLINES, -1, -1))
        refresh_all_outlooks()
    return families


def main(scenarios: int, running: int, days: int, seconds: int) -> None:
    families = set_up(scenarios, running, days)
    store([validated(it.document) for one in families for it in changes_of(one, inf) if it.at < time.time()])
    refresh_all_outlooks()
    for statement in "VACUUM ANALYZE", STOPWATCH, "CHECKPOINT":
        sql(statement)
    going = Run.objects.filter(state="running").count()
    print(f"{scenarios:,} scenarios, {Run.objects.count():,} runs, {going} running", flush=True)
    token = Token.issue(User.objects.create_superuser("sender"))
    with serving() as server:
        viewers, began = viewers_of(server, families), time.time() + WARM_UP
        due = [it for one in families for it in changes_of(one, began) if it.at < began + seconds]
        now = time.time()  # read once, or the changes that fall due during this write would be lost
        store([validated(it.document) for it in due if it.at < now])
        changes = sorted((it for it in due if it.at >= now), key=lambda it: it.at)
        processes = server_process(), database_process()
        before, since = list(map(processor_time, processes)), time.time()
        asyncio.run(measure(server, token, [it for _, it, _ in viewers], changes))
        ours, its = (
            (processor_time(it) - was) / (time.time() - since)
            for it, was in zip(processes, before, strict=True)
        )
        rate = len(changes) / (WARM_UP + seconds)
        print(f"{rate:.1f} changes a second. The server took {ours:.0%} of a core", end=" ")
        print(f"and {memory(processes[0]):.0f} MiB, and PostgreSQL {its:.0%}.")
        report(viewers, [it for it in changes if it.at >= began])
        typical, longest = sql(BEHIND_THE_CLOCK)[0]
        print(f"Where no change comes, cards trail the clock by {typical:.0f} s, and {longest:.0f} s at most")
    print("The database holds", sql("SELECT pg_size_pretty(pg_database_size(current_database()))")[0][0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option, default in ("scenarios", 2000), ("running", 200), ("days", 365), ("seconds", 90):
        parser.add_argument(f"--{option}", type=int, default=default)
    with database():
        main(**vars(parser.parse_args()))
