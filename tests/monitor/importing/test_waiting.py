"""A real server, with a pool of three connections."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg

from tasker_site.cluster import Cluster
from tests.builders import at, document, task
from tests.processes import Installation, until


def test_only_those_that_wait_for_an_import_wait(tmp_path):
    tasker = Installation(tmp_path / "home", TASKER_POOL_SIZE="3")
    token = tasker.run("token", "ci", "--role", "operator").stdout.strip()
    with tasker.serving() as server, ThreadPoolExecutor(20) as senders:
        api = httpx.Client(
            base_url=server.address, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        )

        def upload(scenario):
            files = {"files": (f"{scenario}.csv", f"task,start,duration\na,{at(0)},1")}
            return api.post("/api/v1/imports/", files=files).status_code

        def post(scenario, key):
            return api.post("/api/v1/runs/", json=document(task("a"), scenario=scenario, key=key)).status_code

        page = server.signed_in()
        assert post("slow", "0") == 201
        with psycopg.connect(Cluster(tasker.home).conninfo) as holder:
            holder.execute("SELECT FROM monitor_scenario FOR NO KEY UPDATE")
            waiting = [senders.submit(upload, "slow")]
            assert until(lambda: page.get("/import/progress/").json()) == {
                "ours": False,
                "percent": 0,
                "tasks": 0,
            }
            waiting += [senders.submit(upload, f"s{number}") for number in range(12)]
            waiting += [senders.submit(post, "slow", key) for key in "12345"]
            for number in range(20):
                assert (api.get("/metrics").status_code, post("other", str(number))) == (200, 201)
            assert not any(it.done() for it in waiting)
        assert [it.result() for it in waiting] == [201] * 18
