import json
import shutil
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.explaining.explanation import explain
from monitor.importing.files import files_at
from monitor.importing.importer import Importer
from monitor.lib.refusals import Refusal
from monitor.models import Run
from monitor.sources.context import Options
from monitor.sources.dbt.graph import among, dbt_graph
from monitor.store.read import load_run
from tests.builders import ROOT, at, by_name, file, imported

pytestmark = pytest.mark.django_db

TARGET, SAMPLES = ROOT / "examples/dbt/target", ROOT / "tests/samples/dbt"
MANIFEST = file("manifest.json", TARGET / "manifest.json")


def folder(path):
    return files_at([str(path)], None)


def sample(name):
    return file("run_results.json", SAMPLES / name / "run_results.json")


def result(unique_id, start=None, end=None, status="success"):
    timing = [] if start is None else [{"started_at": at(start), "completed_at": at(end)}]
    return {"unique_id": unique_id, "status": status, "timing": timing, "execution_time": 1}


def invocation(*results, parents=None, id="one", ends=100, env=None, **args):
    metadata = {"generated_at": at(ends), "invocation_id": id, "env": env or {}}
    parents = parents or {it["unique_id"]: [] for it in results}
    return (
        file(
            "run_results.json",
            {
                "metadata": metadata,
                "results": results,
                "elapsed_time": 100,
                "args": {"which": "build", **args},
            },
        ),
        file(
            "manifest.json",
            {"metadata": metadata, "nodes": {name: {} for name in parents}, "parent_map": parents},
        ),
    )


def ancestors(graph):
    found = {}

    def of(node):
        if node not in found:
            found[node] = set(graph[node]).union(*map(of, graph[node]))
        return found[node]

    return {node: of(node) for node in graph}


def test_a_target_folder_is_one_run_that_spans_the_elapsed_time():
    (run,) = imported(*folder(TARGET))
    assert (run["scenario"], run["key"][:8], run["limit"], len(run["tasks"])) == ("shop", "cb2ccfd2", 4, 55)
    assert Run.objects.get().duration == pytest.approx(26.0, abs=0.001)
    assert by_name(run)["model.shop.fct_orders"]["label"] == "fct_orders"
    assert imported(*folder(TARGET / "run_results.json")) == [run]


def test_the_graph_orders_the_results_exactly_as_dbts_own_does():
    nodes = json.loads((SAMPLES / "graph_summary.json").read_text())["with_test_edges"]
    theirs = {node["name"]: [] for node in nodes.values()}
    for node in nodes.values():
        for child in node.get("succ", []):
            theirs[nodes[str(child)]["name"]].append(node["name"])
    ours = {task["name"]: task["after"] for task in imported(*folder(TARGET))[0]["tasks"]}
    assert ancestors(ours) == {
        name: above & ours.keys() for name, above in ancestors(theirs).items() if name in ours
    }


@st.composite
def projects(draw):
    parents = {}
    for number in range(draw(st.integers(1, 12))):
        usable = [name for name in parents if not name.startswith(("test", "exposure"))]
        kind = draw(st.sampled_from(["model", "model", "model", "test", "test", "source", "exposure"]))
        chosen = (
            draw(st.lists(st.sampled_from(usable), unique=True, max_size=3))
            if usable and kind != "source"
            else []
        )
        parents[f"{kind}.p.n{number}"] = chosen
    return parents, draw(st.sets(st.sampled_from(list(parents))))


@settings(max_examples=300)
@given(projects())
def test_the_few_test_edges_keep_the_order_of_all_that_dbt_adds(project):
    parents, ran = project
    nodes = [name for name in parents if name.startswith(("model", "test"))]
    above = ancestors(parents)
    tests = [name for name in nodes if name.startswith("test") and parents[name]]
    full = {
        name: its + [test for test in tests if name.startswith("model") and set(parents[test]) <= above[name]]
        for name, its in parents.items()
    }
    assert ancestors(among(dbt_graph(parents, nodes, "build"), ran)) == {
        name: ancestors(full)[name] & ran for name in ran
    }


def test_test_edges_do_not_grow_by_tests_times_models():
    parents = {f"model.p.m{n}": [f"model.p.m{n - 1}"] if n else [] for n in range(300)}
    parents |= {f"test.p.t{n}": [f"model.p.m{n}"] for n in range(300)}
    assert sum(map(len, dbt_graph(parents, parents, "build").values())) < 900
    assert sum(map(len, dbt_graph(parents, parents, "run").values())) == 599


def test_failures_warnings_and_what_they_kept_from_running():
    imported(sample("failed"), MANIFEST)
    run = Run.objects.get()
    assert (run.state, run.task_states) == ("error", {"finished": 45, "warning": 1, "error": 2, "waiting": 7})
    assert run.tasks.filter(blocked=True).count() == 7


@pytest.mark.parametrize("order", [["failed", "retry"], ["failed", "retry", "retry", "failed"]])
def test_a_retry_joins_the_failed_run_as_further_attempts(order):
    for name in order:
        (exported,) = imported(sample(name), MANIFEST)
    run = Run.objects.get()
    assert (run.state, run.task_count, run.try_count, round(run.duration)) == ("finished", 55, 56, 29)
    assert {name: it["after"] for name, it in by_name(exported).items()} == {
        name: it["after"] for name, it in by_name(imported(*folder(TARGET))[0]).items()
    }


def test_in_one_import_the_retry_may_come_first():
    assert [run["state"] for run in imported(sample("retry"), sample("failed"), MANIFEST)] == ["finished"]


def test_a_retry_that_came_first_joins_when_it_is_imported_again_whatever_the_scenario():
    imported(sample("retry"), MANIFEST)
    imported(sample("failed"), MANIFEST, scenario="mine")
    (run,) = imported(sample("retry"), MANIFEST)
    assert (run["scenario"], run["state"]) == ("mine", "finished")


def test_a_node_that_the_manifest_lacks_is_a_caveat_on_the_diagnosis():
    results = result("model.p.a", 1, 2), result("model.p.b", 2, 3)
    imported(*invocation(*results, parents={"model.p.a": []}))
    assert "The manifest lacks b, so edges" in explain(load_run(Run.objects.get().id)).diagnosis[-1][0]
    assert "caveat" not in imported(*invocation(*results))[0]


def test_everything_in_a_target_folder_may_be_given(tmp_path):
    shutil.copytree(TARGET, tmp_path, dirs_exist_ok=True)
    shutil.copy(SAMPLES / "graph_summary.json", tmp_path)
    (tmp_path / "partial_parse.msgpack").write_bytes(b"\x8f\x00")
    (tmp_path / "compiled").mkdir()
    assert len(imported(*files_at(list(map(str, tmp_path.iterdir())), None))) == 1


def test_a_retry_with_no_failed_run_stands_alone():
    imported(*folder(TARGET))
    for _ in range(2):
        assert len(imported(sample("retry"), MANIFEST)[0]["tasks"]) == 9
    assert Run.objects.count() == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_scenario_and_a_key_join_any_invocations(order):
    parents = {"model.p.a": [], "test.p.t": ["model.p.a"]}
    run = invocation(result("model.p.a", 1, 50), parents=parents, which="run")
    test = invocation(result("test.p.t", 110, 150, "fail"), parents=parents, which="test", id="two", ends=200)
    for files in [run, test][::order]:
        (joined,) = imported(*files, scenario="night", key="1")
    assert (joined["state"], joined["started_at"], joined["finished_at"]) == ("error", at(0), at(200))
    assert by_name(joined)["test.p.t"]["after"] == ["model.p.a"]


def test_a_unit_test_runs_before_its_model():
    tasks = by_name(imported(*folder(SAMPLES / "unit-test"))[0])
    assert tasks["unit_test.oddities.unit_tested.keeps_id"]["after"] == ["model.oddities.events"]
    assert "unit_test.oddities.unit_tested.keeps_id" in tasks["model.oddities.unit_tested"]["after"]


def test_what_fail_fast_skipped_is_no_success():
    (run,) = imported(*folder(SAMPLES / "fail-fast"))
    assert (run["state"], by_name(run)["model.oddities.daily"]["state"]) == ("error", "waiting")
    assert (run["limit"], run["limit_inferred"]) == (2, True)
    assert "limit_inferred" not in imported(*folder(SAMPLES / "fail-fast"), limit=4)[0]


def test_hooks_run_before_every_root_and_after_every_leaf():
    start, end = "operation.p.p-on-run-start-0", "operation.p.p-on-run-end-0"
    (run,) = imported(
        *invocation(
            result(end, 9, 10), result("model.p.a", 2, 3), result("model.p.b", 2, 9), result(start, 1, 2)
        )
    )
    assert {name: it["after"] for name, it in by_name(run).items()} == {
        start: [],
        "model.p.a": [start],
        "model.p.b": [start],
        end: ["model.p.a", "model.p.b"],
    }


def test_an_untimed_error_and_a_time_without_a_zone_on_a_machine_in_tokyo(monkeypatch):
    timed = result("model.p.a", 1, 5)
    timed["timing"][0]["completed_at"] = at(5).removesuffix("Z")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        tasks = by_name(imported(*invocation(timed, result("model.p.b", status="error")))[0])
    time.tzset()
    assert tasks["model.p.a"]["attempts"][0].items() >= {"started_at": at(1), "finished_at": at(5)}.items()
    assert tasks["model.p.b"]["attempts"] == [{"id": "one", "outcome": "error"}]


def test_an_unknown_status_is_kept_as_a_warning():
    (task,) = imported(*invocation(result("model.p.a", 1, 2, "novel")))[0]["tasks"]
    assert (task["state"], "novel" in task["attempts"][0]["message"]) == ("warning", True)


@pytest.mark.parametrize(
    ("args", "scenario"),
    [
        ({}, "p"),
        ({"which": "run"}, "p run"),
        ({"select": ["tag:b", "a+"], "exclude": ["c"]}, "p --select a+ tag:b --exclude c"),
        ({"select": ["a"], "env": {"DBT_CLOUD_JOB_ID": "77"}}, "p job 77"),
    ],
)
def test_jobs_that_select_other_models_get_other_scenarios(args, scenario):
    assert imported(*invocation(result("model.p.a", 1, 2), **args))[0]["scenario"] == scenario


@pytest.mark.parametrize("command", ["generate", "compile"])
def test_results_that_ran_nothing_are_passed_over(command):
    report = Importer(list(invocation(result("model.p.a", 1, 2), which=command)), Options()).store("tester")
    assert (report.runs, f"{command}`, which compiles but runs nothing" in report.passed_over[0].text) == (
        [],
        True,
    )


@pytest.mark.parametrize("manifest", [[], [file("manifest.json", SAMPLES / "fail-fast/manifest.json")]])
def test_without_its_own_manifest_a_run_has_unknown_dependencies(manifest):
    report = Importer([sample("failed"), *manifest], Options()).store("tester")
    assert "gives no dependencies" in report.notes[0].text
    assert explain(load_run(report.runs[0].id)).path is None


def test_refusals():
    with pytest.raises(Refusal, match=r"manifest\.json: a manifest holds the graph but no run"):
        imported(MANIFEST)
    with pytest.raises(Refusal, match=r"dbt 0\.19 or later: metadata is missing"):
        imported(file("run_results.json", {"results": []}))
    with pytest.raises(Refusal, match=r"manifest\.json: line 1: not valid JSON"):
        imported(sample("failed"), file("manifest.json", '{"nodes": {'))
    assert not Run.objects.exists()


def test_the_real_builds_have_the_shapes_that_their_threads_give_them():
    imported(*folder(TARGET))
    imported(sample("threads-8"), MANIFEST)
    four, eight = (explain(load_run(run.id)) for run in Run.objects.order_by("id"))
    assert ("plateau" in [it.kind for it in four.findings], four.path.limit_bound) == (True, True)
    assert {it.kind for it in eight.findings} == {"trough", "tail"}
    assert max(eight.path.links, key=lambda link: link.gain).step.task.name == "model.shop.fct_orders"


def test_a_node_without_a_group_takes_its_folder():
    nodes = {
        "model.p.a": {"original_file_path": "models/staging/crm/a.sql"},
        "model.p.b": {"original_file_path": "models\\marts\\b.sql"},
        "model.p.c": {"original_file_path": "models/marts/c.sql", "config": {"group": "finance"}},
        "model.p.d": {"original_file_path": "models/d.sql"},
    }
    results, manifest = invocation(*(result(name, 0, 1) for name in nodes))
    (run,) = imported(results, file("manifest.json", json.loads(manifest.read(-1)) | {"nodes": nodes}))
    assert [task.get("group") for task in run["tasks"]] == ["staging", "marts", "finance", None]
