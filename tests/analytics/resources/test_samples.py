import psutil
import pytest

from analytics.models import Sample, Series
from analytics.resources.sampler import Unreachable, sample
from tasker_site.cluster import Cluster
from tests.builders import at, every_page, save, task, text_of
from tests.processes import Installation


def post(client, *samples):
    full = [{"source": "db", "series": "Queue", **it} for it in samples]
    return client.post("/api/v1/samples/", full, "application/json")


def test_a_series_shares_the_runs_time_axis_and_breaks_where_it_was_silent(operator):
    run = save(task("a", (0, 1000)))
    samples = [
        {"at": at(second), "value": second, "unit": "jobs"} for second in (0, 10, 20, 900, 910, 99_999)
    ]
    assert post(operator, *samples).json() == post(operator, *samples).json() == {"stored": 6}
    for address in "/", f"/runs/{run.row.id}/parallelism/":
        (line,) = operator.get(address).context["chart"].data["resources"]
        assert (line.x, line.y, line.unit) == (
            [0, 10, 20, 900, 900, 910],
            [0, 10, 20, None, 900, 910],
            "jobs",
        )
    listed = every_page(
        operator, f"/api/v1/series/{Series.objects.get().id}/samples/?page_size=2&since={at(20)}"
    )
    assert [it["value"] for it in listed] == [20, 900, 910, 99_999]


def test_dense_samples_are_thinned_and_keep_their_peak(operator):
    save(task("a", (0, 5000)))
    post(operator, *({"at": at(second), "value": 99 if second == 1234 else 1} for second in range(5000)))
    (line,) = operator.get("/").context["chart"].data["resources"]
    assert (len(line.x) <= 501, max(line.y)) == (True, 99)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        ({"value": "much"}, "sample 2, value: Input should be a valid number"),
        ({"value": "NaN"}, "sample 2, value"),
        ({"value": 1, "at": "2026-03-14T01:00:00"}, "sample 2, at: Input should have timezone info"),
        ({"value": 1, "at": "0001-01-01T00:00:00Z"}, "between the years"),
        ({"value": 1, "series": "a\0"}, "sample 2, series"),
        ({"value": 1, "time": at(0)}, "sample 2, time"),
        ({"value": 2}, "sample 2: its series already has another value"),
        ({"value": 1, "unit": "s"}, "has the unit"),
    ],
)
def test_a_bad_sample_is_named_and_none_is_stored(operator, bad, said):
    reply = post(operator, {"value": 1, "unit": "%"}, bad)
    assert (reply.status_code, Sample.objects.count(), Series.objects.count()) == (400, 0, 0)
    assert said in reply.json()["detail"]


def test_a_viewer_may_not_send_and_an_admin_removes_a_series(viewer, admin):
    assert post(viewer, {"value": 1}).status_code == 403
    assert post(admin, *[{"value": 1}] * 10_001).status_code == 400
    post(admin, {"value": 1})
    address = f"/admin/analytics/series/{Series.objects.get().id}/delete/"
    assert "db: Queue, with all its samples" in text_of(admin.get(address))
    admin.post(address, {"post": "yes"})
    assert Sample.objects.count() == 0


def test_what_cannot_be_delivered_is_kept_until_it_can():
    class Clock:
        source = "clock"

        def read(self, at):
            return [at]

    calls = []

    def deliver(batch):
        calls.append(batch)
        if len(calls) < 3:
            raise Unreachable("down")

    assert sample([Clock()], deliver, 0.01, range(4)) == 0
    assert list(map(len, calls)) == [1, 2, 3, 1]


def test_the_command_records_a_host_and_a_server_here_or_from_elsewhere(tmp_path):
    tasker, quickly = Installation(tmp_path / "home"), ("sample", "--every", "0.2", "--count", "2")
    with tasker.serving() as server:
        address = Cluster(tasker.home).conninfo
        assert (
            tasker.run(*quickly, "--name", "here", "--postgres", address, "--postgres-name", "dwh").returncode
            == 0
        )
        token = tasker.run("token", "sampler", "--role", "operator").stdout
        elsewhere = Installation(tmp_path / "elsewhere", TASKER_TOKEN=token, NO_PROXY="*")
        assert elsewhere.run(*quickly, "--name", "there", "--to", server.address).returncode == 0
        assert not (elsewhere.home / "postgres").exists()
        elsewhere.environment["TASKER_TOKEN"] = "wrong"
        assert "unknown or revoked" in elsewhere.run(*quickly, "--to", server.address).stderr
        tasker.sql("CREATE ROLE plain LOGIN")
        assert "GRANT pg_read_all_stats" in tasker.run(*quickly, "--postgres", f"{address} user=plain").stderr
        rows = tasker.sql(
            "SELECT source || ': ' || name, count(*), max(value)"
            " FROM analytics_series JOIN analytics_sample ON series_id = id GROUP BY 1"
        )
    counts = {name: count for name, count, _ in rows}
    assert (
        counts.items()
        >= {"here: CPU": 2, "there: Memory": 2, "dwh: Active": 2, "dwh: Waiting for a lock": 2}.items()
    )
    assert next(value for name, _, value in rows if name == "here: Memory") == pytest.approx(
        psutil.virtual_memory().percent, abs=10
    )
