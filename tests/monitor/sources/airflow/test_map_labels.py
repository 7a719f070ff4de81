"""A mapped task is shown by its rendered map index."""

import gzip
import json

import pytest

from monitor.sources.airflow.naming import map_label
from monitor.store.read import load_run
from tests.airflow import RUN_1
from tests.builders import ROOT, attempt, save, task, text_of
from tests.monitor.sources.mirroring import import_events, mirror_of, stored

pytestmark = pytest.mark.django_db


def labels(run):
    return {name: it.title.label for name, it in run.snapshot().tasks.items() if "[" in name}


def test_the_follower_reads_a_label_that_comes_later(airflow):
    airflow.show_moment("run1/midflight_pool")
    mirror = mirror_of(airflow)
    mirror.poll()
    assert labels(stored(RUN_1))["load_partition[1]"] == "load_partition[1]"
    run, rows = airflow.data["moments"]["run1/midflight_pool"].values()
    airflow.show(run, [it | {"rendered_map_index": "emea"} if it["map_index"] == 1 else it for it in rows])
    mirror_of(airflow).poll()
    assert labels(stored(RUN_1)) == {
        "load_partition[0]": "load_partition[0]",
        "load_partition[1]": "load_partition[emea]",
        "load_partition[2]": "load_partition[2]",
    }


def test_events_give_it_too():
    lines = gzip.decompress((ROOT / "tests/samples/estate/airflow.events.jsonl.gz").read_bytes()).splitlines()
    import_events([json.loads(it) for it in lines if b"close_v1" in it])
    found = labels(stored("close_v1"))
    assert (found["invoice.render[1]"], found["invoice.send[1]"]) == (
        "invoice.render[smb]",
        "invoice.send[1]",
    )


def test_each_run_keeps_its_own_label_on_every_page(viewer):
    failed = attempt(0, 9, "error", message="no such segment")
    first = save(task("render[0]", failed, map_label="smb", retry_limit=1), key="1")
    second = save(task("render[0]", (20, 29), map_label="retail"), key="2")
    assert [labels(load_run(it.row.id)) for it in (first, second)] == [
        {"render[0]": "render[smb]"},
        {"render[0]": "render[retail]"},
    ]
    run, task_id = first.row.id, first.task_ids["render[0]"]
    for url in f"/runs/{run}/", f"/monitor/?run={run}", f"/?run={run}&chip=error":
        text = text_of(viewer.get(url))
        assert "render[smb]" in text
        assert "render[0]" not in text
    assert viewer.get(f"/api/v1/tasks/{task_id}/").json()["short_name"] == "render[smb]"


@pytest.mark.parametrize(
    ("index", "rendered", "label"),
    [(1, "1", None), (1, None, None), (-1, "x", None), (1, " a\n\0b ", "a b"), (1, "x" * 999, "x" * 250)],
    ids=["the index", "none", "unmapped", "unprintable", "long"],
)
def test_only_a_real_label_is_kept(index, rendered, label):
    assert map_label(index, rendered) == label
