import json

import pytest

from monitor.importing.files import files_at
from monitor.lib.refusals import MAX_FILE_BYTES, Refusal
from monitor.models import Run, Scenario
from tests.builders import ROOT, attempt, document, file, imported, task

pytestmark = pytest.mark.django_db

ONE, TWO = document(task("é", (0, 1))), document(task("b", (0, 1)), key="2")


@pytest.mark.parametrize(
    "text", [json.dumps([ONE, TWO], indent=2), f"{json.dumps(ONE)}\r\n\r\n{json.dumps(TWO)}\r\n"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_and_lines_give_the_same_runs_in_any_unicode_encoding(text, encoding):
    runs = imported(file("no-suffix", text.encode(encoding)))
    assert [(run["key"], run["tasks"][0]["name"]) for run in runs] == [("1", "é"), ("2", "b")]


def test_the_example_imports():
    (run,) = imported(*files_at([str(ROOT / "examples/nightly.json")], None))
    assert (run["namespace"], run["state"], len(run["tasks"])) == ("finance", "finished", 4)


def test_a_null_is_the_same_as_a_field_left_out():
    bare = imported(file("a.json", document(task("a", (0,)))))
    assert (
        imported(
            file("a.json", document(task("a", attempt(0) | {"finished_at": None}, weight=None), state=None))
        )
        == bare
    )


def test_options_override_the_document():
    (run,) = imported(file("a.json", ONE), scenario="s", namespace="n", key="k", limit=2)
    assert (run["scenario"], run["namespace"], run["key"], run["limit"]) == ("s", "n", "k", 2)
    with pytest.raises(Refusal, match="several runs"):
        imported(file("a.json", [ONE, TWO]), key="k")


def test_a_long_message_keeps_both_ends_and_odd_characters_stay_text():
    (run,) = imported(
        file("a.json", document(task("a", attempt(0, 1, message="first\x00\ud800" + "x" * 10**6 + "last"))))
    )
    message = run["tasks"][0]["attempts"][0]["message"]
    assert (message[:7], message[-4:], len(message) <= 4000) == ("first␀?", "last", True)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (document(task("a", after="c"), task("b", after="a"), task("c", after="b")), "cycle: a → b → c → a"),
        (document(task("a", after="a")), "cycle: a → a"),
        (document(task("a", after="ghost")), "task 'a': unknown parent 'ghost'"),
        (document(task("a"), task("a")), "task name 'a' is used twice"),
        (document(task("a", (9, 5))), "task 'a': the end, 2026-03-14T01:00:05+00:00, is before its start"),
        (document(task("a", state="done")), "task 'a': state should be 'waiting', "),
        (
            document(task("a", {"started_at": "noon"})),
            "attempts[0].started_at should be a time such as 2026-03-14T01:00:00Z; it is 'noon'",
        ),
        (document(task("a", {"started_at": "0001-01-01T00:00:00Z"})), "between 1970 and 2199"),
        (document(task("a", depends_on=["b"])), "task 'a': 'depends_on' is not a field"),
        (document(task("a", weight=float("nan"))), "task 'a': weight should be"),
        (document(task("a\x00")), "NUL"),
        (document(task("a\ud800")), "name should be a valid string"),
        (document({"after": []}), "task number 1: 'name' is missing"),
        (document(task("a", attempt(0, id="x"), attempt(1, id="x"))), "attempt id 'x' is used twice"),
        (
            document(timezone="Mars/Olympus"),
            "timezone should be a time zone such as Europe/Prague; it is 'Mars/Olympus'",
        ),
        (document(milestones=[{"name": "m", "tasks": ["x"]}]), "milestone 'm': unknown task 'x'"),
        (document(task("a"), milestones=[{"name": "m", "tasks": ["a"], "deadline": "6am"}]), "it is '6am'"),
        ({"scenario": "s", "tasks": []}, "line 2: 'key' is missing"),
        ('{"scenario": "s",\n "key" 1}', "line 3: not valid JSON"),
        ("[" * 100_000, "nests too deeply"),
        ("7", "a run document is a JSON object, not 7"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_the_place_and_the_cause_and_stores_nothing(bad, message):
    good = json.dumps(document(task("ok"), scenario="good"))
    with pytest.raises(Refusal) as refusal:
        imported(
            file("first.json", TWO),
            file("bad.json", f"{good}\n{bad if isinstance(bad, str) else json.dumps(bad)}"),
        )
    assert str(refusal.value).startswith("bad.json: ")
    assert message in str(refusal.value)
    assert not Run.objects.exists()
    assert not Scenario.objects.exists()


def test_runs_past_the_stated_limits_are_refused_before_they_are_checked():
    with pytest.raises(Refusal, match="at most 100,000 tasks"):
        imported(file("a.json", document(*[{}] * 100_001)))
    with pytest.raises(Refusal, match="at most 1,000,000 edges"):
        imported(file("a.json", document({"after": [0] * 1_000_001})))


def test_a_file_past_the_stated_size_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(Refusal, match=r"huge\.csv: a file may be at most 1 GB"):
        files_at([str(tmp_path)], None)
