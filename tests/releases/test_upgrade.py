"""What each release has stored opens whole. `record.py` makes a release's folder."""

import gzip
import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tasker_site.cluster import Cluster
from tasker_site.postgres_programs import find_programs
from tests.processes import Installation, Server, until
from tests.receivers import webhook

RELEASES = sorted(it.parent for it in Path(__file__).parent.glob("*/backup.dump"))
COLUMNS = """
SELECT table_name, string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
JOIN pg_tables ON (schemaname, tablename) = (table_schema, table_name) WHERE table_schema = 'public'
GROUP BY 1
"""
# Tables that have moved, or whose columns have, as a release had them.
MOVED = {
    "analytics_alert": """(
        SELECT id, replace(key, 'milestone_at_risk blocked ', 'milestone_at_risk 0 ') AS key,
            kind, subject, title, cause, page, raised_at, ended_at, silenced, is_example
        FROM analytics_alert
    ) moved""",
    "analytics_delivery": "analytics_notification",
    "monitor_source": """monitor_source, LATERAL (
        SELECT array(SELECT jsonb_array_elements_text(options -> 'dags')) AS dags,
            array(SELECT jsonb_array_elements_text(options -> 'tags')) AS tags,
            (cursor #>> '{}')::timestamptz AS watermark
    ) moved""",
}


def run(program, *arguments):
    return subprocess.check_output([find_programs() / program, *arguments], text=True)


def beside(tasker, name):
    tasker.sql(f"CREATE DATABASE {name}")
    return make_conninfo(Cluster(tasker.home).conninfo, dbname=name)


def as_released(now, then):
    """Without the fields that have been added since. A running task's duration goes on growing."""
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_released, now, then))
    if isinstance(now, dict) and isinstance(then, dict):
        growing = (
            {"duration": then["duration"]} if then.get("state") == "running" and "duration" in then else {}
        )
        return {key: as_released(now.get(key), it) for key, it in then.items()} | growing
    return now


@pytest.fixture(scope="module", params=RELEASES, ids=lambda it: it.name)
def restored(request, tmp_path_factory):
    tasker = Installation(tmp_path_factory.mktemp("upgrade") / "home")
    tasker.release = request.param
    tasker.recorded = json.loads(gzip.decompress((tasker.release / "recorded.json.gz").read_bytes()))
    with Cluster(tasker.home).in_use():
        assert "This copy is paused" in tasker.run("restore", tasker.release / "backup.dump").stdout
        yield tasker


def test_every_row_is_still_there(restored):
    untouched = beside(restored, "untouched")
    run(
        "pg_restore", "--no-owner", "--schema=public", "--dbname", untouched, restored.release / "backup.dump"
    )
    with psycopg.connect(untouched) as release:
        tables = release.execute(COLUMNS).fetchall()
        assert len(tables) > 40
        for table, columns in tables:
            query = f"SELECT ROW({columns})::text FROM "
            assert set(release.execute(query + table)) <= set(
                restored.sql(query + MOVED.get(table, table))
            ), table


def test_a_run_names_the_source_that_had_read_it(restored):
    systems = (
        "SELECT DISTINCT source_system, system FROM monitor_run JOIN monitor_source s ON s.id = source_id"
    )
    assert restored.sql(systems) == [("airflow", "airflow")]
    assert (
        restored.sql("SELECT 1 FROM monitor_run WHERE source_system = 'airflow' AND source_id IS NULL") == []
    )


def test_the_record_of_deliveries_is_built_from_its_settings_and_runs(restored):
    report = restored.json("sla", "--from", "2020-01-01", "--to", "2199-01-01")
    assert {(it["scenario"], it["milestone"]) for it in report["milestones"] if it["met"] + it["missed"]} >= {
        ("shop", "Orders ready")
    }
    assert restored.sql("SELECT DISTINCT timezone FROM tasker_deliveries WHERE scenario = 'shop'") == [
        ("Europe/Prague",)
    ]


def test_migrating_it_gives_the_schema_of_a_new_installation(restored):
    """So a released migration, or one of its SQL files, cannot have changed."""

    def schema(address):
        lines = run("pg_dump", "--schema-only", "--no-owner", address).splitlines()
        return [it for it in lines if not it.startswith(("\\restrict", "\\unrestrict"))]

    new, again = beside(restored, "new"), beside(restored, "again")
    assert Installation(restored.home, DATABASE_URL=new).run("migrate").returncode == 0
    # PostgreSQL words some constraints differently once they have been through a dump.
    subprocess.run(
        [find_programs() / "psql", "-Xq", again], input="\n".join(schema(new)), text=True, check=True
    )
    assert schema(Cluster(restored.home).conninfo) == schema(again)


def test_its_run_documents_and_its_scenario_file_are_read(restored):
    other = Installation(restored.home, DATABASE_URL=beside(restored, "other"))
    exports = [it for address, it in restored.recorded["replies"].items() if address.endswith("/export/")]
    assert {it.get("source_system") for it in exports} >= {
        "dbt",
        "csv",
        "airflow",
        "airflow-openlineage",
        "tasker",
    }
    runs = other.json("import", "-", input=json.dumps(exports))["runs"]
    with other.serving("serve", "--port", "0", "--no-dispatcher") as server:
        api = server.signed_in()
        assert [api.get(f"/api/v1/runs/{it['id']}/export/").json() for it in runs] == exports
    assert other.run("apply", restored.release / "billing.yaml").returncode == 0


def test_it_answers_as_the_release_did_and_runs_and_sends_nothing_until_it_is_resumed(restored, tmp_path):
    recorded, token = restored.recorded, {"Authorization": f"Bearer {restored.recorded['token']}"}
    restored.sql("UPDATE monitor_definition SET path = %s", str(tmp_path / "billing.yaml"))
    restored.sql("UPDATE analytics_notification SET sent_at = NULL")
    with ExitStack() as stack:
        hook = stack.enter_context(webhook())
        restored.sql("UPDATE analytics_receiver SET url = %s", hook.url)
        server = stack.enter_context(restored.serving())
        api = httpx.Client(base_url=f"{server.address}/api/v1/", headers=token, trust_env=False, timeout=60)
        admin = Server(server.process, server.address, recorded["password"]).signed_in()
        for run_id in (it["id"] for it in recorded["replies"]["runs/?page_size=1000"]["results"]):
            assert "This is a restored copy" in admin.get(f"/runs/{run_id}/").raise_for_status().text
        # The dispatcher has asked whether it may lead, and the sender's first round is over.
        waited = "FROM pg_stat_activity WHERE application_name = 'tasker dispatcher'"
        until(lambda: restored.sql(f"SELECT 1 {waited} AND backend_start < now() - interval '3 s'"))
        for address, reply in recorded["replies"].items():
            now = api.get(address).json()
            if address.startswith("actions/"):
                assert now["results"].pop(0)["text"] == "restored the backup backup.dump"
            if address.startswith("sources/"):
                now["results"][0]["lag"] = reply["results"][0]["lag"]
            assert as_released(now, reply) == reply, address
        assert (hook.taken, "tasker_paused 1" in admin.get("/metrics").text) == ([], True)
        assert "runs nothing until" in restored.run("run", "billing", "--wait").stderr

        assert api.post("resume/").status_code == 403
        assert admin.post("/api/v1/resume/", headers={"X-CSRFToken": admin.cookies["csrftoken"]}).is_success
        until(lambda: hook.taken)
        (lost,) = until(lambda: api.get("attempts/?outcome=lost").json()["results"])
        assert "running when the backup was made" in lost["message"]
        assert "This is a restored copy" not in admin.get("/monitor/").text
        assert "is not paused" in restored.run("resume").stderr
