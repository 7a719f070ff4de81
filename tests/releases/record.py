"""Makes the backup of a release, and records what that release answers from it.

Run it in a checkout of the release, with an empty folder whose path may be published:

    tasker shell -c "from tests.releases.record import record; record('tests/releases/X', '/srv/tasker')"

The first folder needs a `billing.yaml`.
"""

import gzip
import json
import shutil
from pathlib import Path

import httpx

from tests import airflow
from tests.builders import ROOT, document, task
from tests.processes import Installation, until
from tests.receivers import webhook

PASSWORD = "an example password"
LISTS = (
    "scenarios",
    "runs",
    "tasks",
    "attempts",
    "actions",
    "limits",
    "sources",
    "alerts",
    "silences",
    "series",
)
SETTINGS = """
from django.contrib.auth.models import User
from analytics.models import Receiver
from monitor.models import Expectation, Scenario
from monitor.accounts.roles import set_role

for role in "admin", "operator", "viewer":
    set_role(User.objects.create_user(role, password={password!r}), role)
Receiver.objects.create(name="on call", url={hook!r}, scenarios=["billing", "night*"])
expected = Expectation.objects.create(
    scenario=Scenario.objects.get(name="shop"), schedule="0 1 * * *", timezone="Europe/Prague"
)
expected.milestones.create(name="Orders ready", tasks=["model.shop.fct_orders"], deadline="06:00")
"""


def import_every_source(tasker):
    for path in "dbt/target", "nightly.csv", "nightly.json":
        tasker.json("import", ROOT / "examples" / path)
    tasker.json("import", "-", "--namespace", "events", input=json.dumps(airflow.recorded_events("awkward")))
    with airflow.listening(airflow.Airflow()) as server:
        tasker.json("sync", "airflow", server.url)


def operate(tasker, api, hook):
    def get(address):
        return api.get(address).raise_for_status().json()

    def post(address, **body):
        return api.post(address, json=body).raise_for_status().json()

    def billing(*options):
        return json.loads(tasker.run("run", "billing", "--json", *options).stdout)["runs"][0]["id"]

    billing("--date", "2026-03-14", "--wait")
    billing("--date", "2026-03-15", "--iteration", "failing", "--wait", "--reason", "a second try")
    until(lambda: hook.taken)
    post("silences/", subject="default:shop", hours=8000, reason="being rebuilt")
    api.post("samples/", json=[{"source": "warehouse", "series": "Disk", "value": 81.5}]).raise_for_status()
    post(
        "runs/", **document(task("load", (0, 60), (90, 400)), scenario="posted", owners=["data"], tags=["eu"])
    )
    going = billing("--date", "2026-03-13", "--iteration", "slow")
    last = until(lambda: get(f"runs/{going}/tasks/?state=running&name=post_invoices")["results"])[0]
    until(lambda: get(f"attempts/{last['attempts'][0]['id']}/output/")["text"])


def replies(api):
    found = {it: api.get(it).json() for it in (f"{name}/?page_size=1000" for name in LISTS)}
    runs = found["runs/?page_size=1000"]["results"]
    ours = {run["id"] for run in runs if run["dispatched"]}
    tasks = [it for it in found["tasks/?page_size=1000"]["results"] if it["run"] in ours]
    more = [f"runs/{run['id']}/export/" for run in runs]
    more += [f"attempts/{attempt['id']}/output/" for it in tasks for attempt in it["attempts"]]
    return found | {it: api.get(it).raise_for_status().json() for it in more}


def record(release, folder):
    release, folder = Path(release).resolve(), Path(folder)
    variables = {"AIRFLOW_USERNAME": airflow.USERNAME, "AIRFLOW_PASSWORD": airflow.PASSWORD}
    tasker = Installation(folder / "home", LOGNAME="tasker", **variables)
    import_every_source(tasker)
    tasker.json("apply", shutil.copy(release / "billing.yaml", folder))
    with webhook() as hook:
        tasker.run("shell", "-c", SETTINGS.format(password=PASSWORD, hook=hook.url)).check_returncode()
        token = tasker.run("token", "operator").stdout.strip()
        with tasker.serving() as server:
            headers = {"Authorization": f"Bearer {token}"}
            api = httpx.Client(base_url=f"{server.address}/api/v1/", headers=headers, trust_env=False)
            operate(tasker, api, hook)
            recorded = {"password": PASSWORD, "token": token, "replies": replies(api)}
            tasker.run("backup", release / "backup.dump").check_returncode()
    (release / "recorded.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))
