import pytest
from django.core.management import call_command

from monitor.admin import runs as monitor_admin
from monitor.models import Attempt, Run, Task
from tests.builders import save, task


@pytest.mark.parametrize("model", [Run, Task, Attempt])
def test_history_can_be_read_but_not_changed(admin, model):
    save(task("a", (0, 1)))
    base, row = f"/admin/monitor/{model._meta.model_name}/", model.objects.get()
    assert admin.get(f"{base}{row.id}/change/").status_code == 200
    for action in ("add/", f"{row.id}/change/", f"{row.id}/delete/"):
        assert admin.post(base + action, {"post": "yes"}).status_code == 403


def test_searches_and_links_between_the_lists(admin):
    run = save(task("a", (0, 1)), task("b", (0, 1)))
    save(task("a", (0, 1)), scenario="other")

    def count(address):
        return admin.get(f"/admin/monitor/{address}").context["cl"].result_count

    assert [count(f"run/?q={text}") for text in ("nightly", "nightly/1", "nightly/2", run.row.id)] == [
        1,
        1,
        0,
        1,
    ]
    assert (count("task/?q=a"), count(f"task/?run__id__exact={run.row.id}")) == (2, 2)
    assert count(f"attempt/?task__id__exact={run.task_ids['a']}") == 1


def test_a_list_stops_counting(admin, monkeypatch):
    monkeypatch.setattr(monitor_admin, "MOST_COUNTED", 60)
    save(*(task(f"t{n}") for n in range(100)))
    assert admin.get("/admin/monitor/task/").context["cl"].result_count == 60


def test_no_migration_is_missing(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
