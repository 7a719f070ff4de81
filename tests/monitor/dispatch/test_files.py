import codecs
from contextlib import nullcontext

import pytest

from monitor.dispatch import capacities
from monitor.dispatch.actions import cancel_run
from monitor.dispatch.files.applying import apply_files, retire
from monitor.dispatch.files.schema import MAX_BYTES
from monitor.lib.refusals import Refusal
from monitor.models import Capacity, Definition, Scenario
from monitor.store.read import load_run
from tests.scenarios import applied, started, step

pytestmark = pytest.mark.django_db

PLAIN = """\
scenario: 2026
schedule: 0 1 * * *
tasks:
  - &usual {name: no, shell: true, retry_limit: 5}
  - <<: *usual
    name: 1.10
    shell: |
      echo café
      echo two
    after: no
milestones:
  - {name: Ready, tasks: [1.10], deadline: 06:00}
"""


@pytest.fixture
def apply(tmp_path):
    def apply(content):
        (path := tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return apply_files([path], "tester")[0]

    return apply


def mistakes(apply, content):
    with pytest.raises(Refusal) as refusal:
        apply(content)
    assert not Definition.objects.exists()
    return [line.partition("s.yaml:")[2] for line in str(refusal.value).splitlines()[1:]]


def test_values_stay_as_they_were_typed(apply):
    apply(PLAIN)
    content = Definition.objects.get().content
    assert content["tasks"] == [
        {"name": "no", "shell": "true", "retry_limit": 5},
        {"name": "1.10", "shell": "echo café\necho two\n", "after": ["no"], "retry_limit": 5},
    ]
    assert (content["scenario"], content["milestones"][0]["deadline"]) == ("2026", "06:00")


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        f"---\n{PLAIN}...\n",
    ],
    ids=["crlf", "bom", "utf-16", "markers"],
)
def test_a_file_saved_another_way_is_the_same_version(apply, saved):
    apply(PLAIN)
    assert (apply(saved).version, Definition.objects.count()) == (1, 1)


def test_every_mistake_is_reported_with_its_line(apply):
    found = mistakes(
        apply,
        """\
scenario: s
timezone: Mars/Olympus
load: 2
tasks:
  - name: extract
    shell: "true"
    retry_limt: 5
  - name: load
    after: [extrct]
    sql: select %(day)s
    weight: 3
  - name: extract
    shell: a
    python: a:b
    priority: high
milestones:
  - {name: M, tasks: [nowhere]}
""",
    )
    expected = [
        ("2", "`timezone`"),
        ("7", "did you mean retry_limit?"),
        ("9", "did you mean extract?"),
        ("10", "unknown parameter"),
        ("10", "needs a `connection`"),
        ("11", "more than the load of the scenario (2)"),
        ("12", "needs exactly one of"),
        ("12", "is used twice"),
        ("15", "`priority` should be a valid integer"),
        ("17", "has an unknown task"),
    ]
    assert len(found) == len(expected)
    for line, (number, words) in zip(found, expected, strict=True):
        assert (line.partition(":")[0], words in line) == (number, True), line


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "1: a scenario file has the keys"),
        ("scenario: s\ntasks:\n\t- name: a", "use plain spaces, not tabs"),
        ("scenario:\N{NO-BREAK SPACE}s\ntasks: []", "not no-break spaces"),
        (PLAIN.encode("cp1252"), "8: this is not UTF-8"),
        ("scenario: s\nscenario: t\ntasks: [{name: a, shell: b}]", "2: the key 'scenario' is given twice"),
        ("scenario: s\ntasks:\n- {name: a, shell: b, after: c}\n- {name: c, shell: b, after: a}", "a → c"),
        ("scenario: s\ngroups: {g: {after: g}}\ntasks: [{name: a, shell: b, group: g}]", "a → a"),
        ("scenario: s\ntasks: &all [*all]", "nested too deeply"),
        (b" " * (MAX_BYTES + 1), "at most 10 MB"),
    ],
    ids=lambda it: it[:12],
)
def test_a_file_that_cannot_be_used_says_why(apply, content, words):
    (found,) = mistakes(apply, content)
    assert words in found


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("select '%(date)s'", "inside quotes"),
        ("do $x$ begin call f(%(date)s); end $x$", "inside quotes"),
        ("select 1; select %(date)s", "among several statements"),
        ("select ';', E'\\'', %(date)s; -- it's one", None),
    ],
)
def test_a_parameter_that_would_not_be_filled_in_is_refused(tmp_path, statement, words):
    with pytest.raises(Refusal, match=words) if words else nullcontext():
        applied(tmp_path, step("a", sql=statement, connection="c"), connections={"c": {"url_env": "URL"}})


def test_a_retired_scenario_keeps_its_runs_and_comes_back_when_applied(tmp_path):
    run = started(scenario := applied(tmp_path, step("a"), limit=2))
    with pytest.raises(Refusal, match="still running"):
        retire(scenario, "tester")
    cancel_run(run, "tester")
    retire(scenario, "tester")
    with pytest.raises(Refusal, match="not run by this console"):
        started(scenario, 1)
    assert (scenario.runs.count(), scenario.capacities.count()) == (1, 0)
    assert started(applied(tmp_path, step("a"), limit=2), 1).details["limit"] == 2


def test_a_run_keeps_the_version_that_it_began_with(tmp_path):
    first = started(applied(tmp_path, step("a")))
    second = started(applied(tmp_path, step("a"), step("b")), 1)
    assert [(it.version, len(load_run(it.id).document["tasks"])) for it in (first, second)] == [
        ("1", 1),
        ("2", 2),
    ]


def test_a_shared_connection_changes_only_for_all_its_scenarios(tmp_path):
    applied(tmp_path, step("a", connection="dwh"), connections={"dwh": {"limit": 2}})
    applied(tmp_path, step("a", connection="dwh"), scenario="borrower")
    with pytest.raises(Refusal, match=r"the scenario borrower uses the connection .dwh. as \{limit: 2\}"):
        applied(tmp_path, step("a", connection="dwh"), connections={"dwh": {"limit": 3}})
    assert Capacity.objects.get(scope="connection").limit == 2
    apply_files(sorted(tmp_path.glob("*.yaml")), "tester")
    assert Capacity.objects.get(scope="connection").limit == 3


def test_an_admins_limit_stays_until_the_file_changes_that_limit(tmp_path):
    applied(tmp_path, step("a"), limit=2)
    own = Capacity.objects.filter(scope="scenario")
    capacities.change(own.get().id, {"limit": 7}, "admin", "")
    applied(tmp_path, step("a"), step("b"), limit=2)
    assert own.get().limit == 7
    applied(tmp_path, step("a"), limit=3)
    assert own.get().limit == 3


def test_several_files_are_stored_together_or_not_at_all(tmp_path):
    (tmp_path / "a.yaml").write_text(PLAIN)
    (tmp_path / "b.yaml").write_text("scenario: b")
    with pytest.raises(Refusal, match=r"b\.yaml:1: `tasks` is missing"):
        apply_files(sorted(tmp_path.iterdir()), "tester")
    assert not Scenario.objects.exists()
