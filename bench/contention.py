"""Advice against real runs of the dispatcher, whose tasks compete for locks in PostgreSQL, or only sleep."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from itertools import count
from pathlib import Path
from statistics import median

from django.conf import settings

from bench import HOME
from bench.harness import sql, verdict
from tasker_site.cluster import Cluster
from tasker_site.database import database

TASKS, RUNS = 48, 3
HISTORY, OTHERS = (2, 4, 8, 16), (3, 5, 6, 7, 10, 12)
# Transfers between a few accounts, locked in no fixed order: with many at once, they queue and deadlock.
WORK = """
CREATE TABLE account AS SELECT generate_series(1, 16) AS id, 0 AS balance;
CREATE PROCEDURE transfers() LANGUAGE plpgsql AS $$
DECLARE done integer := 0; one integer;
BEGIN
    PERFORM set_config('deadlock_timeout', '100ms', false), set_config('synchronous_commit', 'off', false);
    WHILE done < 20 LOOP
        BEGIN
            FOR step IN 1..3 LOOP
                one := 1 + floor(random() * 16);
                UPDATE account SET balance = balance + 1 WHERE id = one;
                PERFORM pg_sleep(0.003);
            END LOOP;
            done := done + 1;
        EXCEPTION WHEN deadlock_detected THEN NULL;
        END;
        COMMIT;
        PERFORM pg_sleep(0.015);
    END LOOP;
END $$
"""
ITERATIONS = count()


def tasker(*arguments: str) -> dict:
    command = [sys.executable, "-m", "tasker_site", *arguments, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def write(name: str, limit: int, command: str) -> Path:
    file = Path(HOME.name, f"{name}.yaml")
    tasks = "".join(f"  - name: part_{number}\n    shell: {command}\n" for number in range(TASKS))
    file.write_text(f"scenario: {name}\nlimit: {limit}\ntasks:\n{tasks}")
    return file


def durations(file: Path) -> list[float]:
    tasker("apply", str(file))
    runs = [tasker("run", file.stem, "--wait", "--iteration", str(next(ITERATIONS))) for _ in range(RUNS)]
    return [sql("SELECT duration FROM monitor_run WHERE id = %s", it["runs"][0]["id"])[0][0] for it in runs]


def findings(name: str) -> set[str]:
    return {it["kind"] for it in tasker("explain", name)["parallelism"]["findings"]}


def competing() -> None:
    sql(WORK)
    os.environ["BANK"] = Cluster(settings.TASKER_HOME).conninfo
    command, took = "psql -Xq \"$BANK\" -c 'call transfers()'", defaultdict(list)
    for limit in HISTORY:
        took[limit] += durations(file := write("transfers", limit, command))
    print(f"Findings at a limit of {HISTORY[-1]}: {', '.join(sorted(findings('transfers')))}")
    first = tasker("advise", "transfers")["advice"][0]
    print(first["text"], first["evidence"])
    lines = file.read_text().splitlines()
    lines[first["edit"]["line"] - 1] = first["edit"]["text"]
    file.write_text("\n".join(lines))
    saved = median(took[HISTORY[-1]]) - median(after := durations(file))
    off = 100 * abs(saved / first["saves"] - 1)
    print(f"Applied, it saved {saved:.2f} s: {off:.0f}% from what it said {verdict(off, 25)}")
    print("Compare says:", tasker("compare", "transfers")["before_and_after"]["text"])
    took[first["value"]] += after
    for limit in OTHERS:
        took[limit] += durations(write("transfers", limit, command))
    medians = {limit: median(its) for limit, its in sorted(took.items())}
    print("Median seconds by limit:", ", ".join(f"{limit}: {it:.2f}" for limit, it in medians.items()))
    more = 100 * (medians[first["value"]] / min(medians.values()) - 1)
    print(f"The advised limit takes {more:.1f}% longer than the best one {verdict(more, 10)}")


def sleeping() -> None:
    for limit in HISTORY:
        durations(write("sleeps", limit, "sleep 0.3"))
    print(
        f"Tasks that only sleep: {', '.join(sorted(findings('sleeps')))}.",
        tasker("advise", "sleeps")["advice"][0]["text"],
    )


if __name__ == "__main__":
    with database():
        competing()
        sleeping()
