import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from analytics.models import Alert, Sample, Series
from monitor.lib.refusals import Refusal
from monitor.models import Attempt, Run
from tasker_site import retention
from tests.builders import save, since_start, task


def run(key, days, length=60, **more):
    start = since_start(days=days)
    return save(task("a", (start, length and start + length)), task("b", (start, start)), key=key, **more)


def prune(capsys, *options):
    call_command("prune", "--json", *options)
    found = json.loads(capsys.readouterr().out)
    return found["runs"], found["samples"], found["alerts"]


def test_a_dry_run_counts_exactly_what_then_goes(db, capsys):
    run("old", 40)
    run("new", 29)
    run("ended lately", 40, length=20 * 86400)
    run("still going", 40, length=None)
    run("its latest", 90, scenario="other")
    series = [Series.objects.create(source="host", name=name) for name in "ab"]
    for days in 29, 31:
        then = timezone.now() - timedelta(days=days)
        Sample.objects.bulk_create(Sample(series=it, at=then, value=1) for it in series)
        Alert.objects.create(key=f"ended {days}", raised_at=then, ended_at=then)
        Alert.objects.create(key=f"open {days}", raised_at=then)
    assert prune(capsys, "--days=30", "--dry-run") == prune(capsys, "--days=30") == (1, 2, 1)
    assert set(Run.objects.values_list("key", flat=True)) == {
        "new",
        "ended lately",
        "still going",
        "its latest",
    }
    assert (Attempt.objects.count(), Sample.objects.count(), Alert.objects.count()) == (8, 2, 3)
    assert prune(capsys, "--days=30") == (0, 0, 0)


def test_batches_are_small_by_their_tasks(db, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 4)
    for days in range(40, 46):
        run(str(days), days)
    assert list(retention.prune(retention.cutoff(30))) == [("runs", 2), ("runs", 2), ("runs", 1)]


@pytest.mark.parametrize("options", [(), ("--days=0",), ("--days=-3",), ("--days=nan",)])
def test_nothing_goes_unless_asked_for(db, options):
    run("old", 40)
    run("older", 50)
    with pytest.raises(Refusal):
        call_command("prune", *options)
    assert Run.objects.count() == 2
