import json

import pytest
from django.core.management import call_command

from monitor.lib.refusals import Refusal
from tests.analytics.worlds import stored
from tests.builders import at, task

pytestmark = pytest.mark.django_db
STEADY, NOISY = [98, 100, 100, 102, 100], [60, 100, 140, 80, 120]


def history(lengths):
    for day, it in enumerate(lengths, -len(lengths)):
        stored(day, task("a", (0, it)), namespace="prod")


def judged(capsys, run, *options):
    try:
        call_command("compare", str(run.id), *options)
    except SystemExit as stop:
        return stop.code, capsys.readouterr().out
    return 0, capsys.readouterr().out


@pytest.mark.parametrize(
    ("lengths", "seconds", "allowed", "status", "outcome"),
    [
        (STEADY, 119, "20%", 0, "passed"),
        (STEADY, 50, "0%", 0, "passed"),
        (STEADY, 121, "20%", 3, "failed"),
        (STEADY, 161, "1m", 3, "failed"),
        (STEADY, 159, "1m", 0, "passed"),
        (NOISY, 135, "20%", 0, "within_noise"),
        (NOISY, 200, "20%", 3, "failed"),
        ([*STEADY, *STEADY, 900], 130, "20%", 3, "failed"),
        (STEADY[:2], 300, "20%", 0, "too_few_runs"),
    ],
)
def test_a_run_fails_only_when_it_is_too_slow_and_clear_of_the_noise(
    capsys, lengths, seconds, allowed, status, outcome
):
    history(lengths)
    run = stored(0, task("a", (0, seconds)), namespace="prod")
    code, said = judged(capsys, run, "--fail-over", allowed, "--json")
    assert (code, json.loads(said)["verdict"]["outcome"]) == (status, outcome)


def test_a_pull_request_is_held_against_another_namespace_whenever_it_ran(capsys):
    history(STEADY)
    at_noon = stored(-9, task("a", (40_000, 40_101)), started_at=at(40_000), namespace="pr-1")
    code, said = judged(capsys, at_noon, "--fail-over", "20%", "--reference", "prod:nightly")
    assert (code, said.splitlines()[0]) == (
        0,
        "Passed. It took 1 s (1%) longer than its reference, and the limit is 20 s longer.",
    )
    slow = stored(0, task("a", (0, 150)), namespace="pr-2")
    assert judged(capsys, slow, "--fail-over", "20%", "--reference", "prod:nightly")[0] == 3
    with pytest.raises(Refusal, match="no earlier finished run with any of"):
        judged(capsys, stored(0, task("other", (0, 9)), namespace="pr-3"), "--reference", "prod:nightly")


def test_the_comment_keeps_names_as_text(capsys):
    name = "@all|<b>[x](y)"
    for day, it in enumerate([*STEADY, 150], -5):
        run = stored(day, task(name, (0, it)))
    code, said = judged(capsys, run, "--fail-over", "20%", "--markdown")
    assert (code, "**Failed. It took 50 s (50%) longer" in said) == (3, True)
    assert "| @\u200ball\\|\\<b\\>\\[x\\](y) (on the path) | 2 min 30 s | 1 min 40 s | +50 s |" in said


@pytest.mark.parametrize("allowed", ["20", "soon", "-5%", "nan%", ""])
def test_an_allowance_that_could_mean_anything_is_refused(capsys, allowed):
    history(STEADY)
    with pytest.raises(Refusal, match="such as 20%"):
        judged(capsys, stored(0, task("a", (0, 9)), namespace="prod"), f"--fail-over={allowed}")


def test_a_run_that_failed_early_does_not_pass_as_fast(capsys):
    history(STEADY)
    run = stored(0, task("a", (0, 9, "error"), retry_limit=1), namespace="prod")
    with pytest.raises(Refusal, match="has not finished"):
        judged(capsys, run, "--fail-over", "20%", "--markdown")
    assert "**Not judged:** nightly/day 0 has not finished" in capsys.readouterr().out.replace("prod:", "")


@pytest.mark.parametrize(("seconds", "status"), [(105, 0), (190, 3)])
@pytest.mark.parametrize("new_tasks", [0, 5])
def test_a_build_of_only_some_models_is_judged_by_those(capsys, seconds, status, new_tasks):
    for day, it in enumerate(STEADY, -5):
        stored(day, task("a", (0, it)), task("b", (it, it + 300), after="a"), namespace="prod")
    new = [task(f"new {number}", (0, 1)) for number in range(new_tasks)]
    run = stored(0, task("a", (0, seconds)), *new, namespace="pr-1")
    options = "--fail-over", "20%", "--reference", "prod:nightly"
    code, said = judged(capsys, run, *options, "--json")
    assert (code, json.loads(said)["shared_tasks"]) == (
        status,
        [{"name": "a", "work": seconds, "other": 100}],
    )
    for form in [], ["--markdown"]:
        assert "The task that it shares with its reference took" in judged(capsys, run, *options, *form)[1]


def test_a_backfill_does_not_become_the_reference(capsys):
    for day in range(-9, -4):
        stored(day, task("a", (0, 100)))
    for number in range(25):
        stored(-2, task("a", (number, number + 10)), key=f"backfill {number}", run_type="backfill")
    assert judged(capsys, stored(0, task("a", (0, 101))), "--fail-over", "20%")[0] == 0


def test_neither_a_renamed_task_nor_a_missing_first_one_lets_a_slow_build_pass(capsys):
    def wide(start, length):
        return [task(f"m{number}", (start, start + length), after="a" * bool(start)) for number in range(6)]

    for day in range(-5, 0):
        stored(day, task("a", (0, 900)), *wide(900, 600), namespace="prod")
    renamed = stored(0, task("a", (0, 900)), task("new", (900, 9000), after="a"), namespace="pr-1")
    for run in renamed, stored(0, *wide(0, 1200), namespace="pr-2"):
        assert judged(capsys, run, "--fail-over", "20%", "--reference", "prod:nightly")[0] == 3
