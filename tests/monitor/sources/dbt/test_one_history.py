"""Artifacts, `tasker exec` and both modes of dbt-ol tell of the same invocations."""

import json

import pytest

from monitor.lib.tasker_exec import Dbt
from monitor.models import Job, Run, Scenario
from monitor.models.runs import NEWEST_FIRST
from monitor.sources.commands import folding
from monitor.sources.openlineage.folding import fold_pending
from monitor.store.read import load_run
from tests.airflow import recorded_events
from tests.builders import by_name, file, imported, report_of, save, task
from tests.monitor.sources.commands import reporting
from tests.monitor.sources.dbt.recordings import CASES, artifacts, recorded
from tests.monitor.sources.openlineage.sending import after_sending, send, shuffled

WAYS = "exec", "structured", "plain"
ORDERS, MARGIN, REVENUE = (f"model.shop.{it}" for it in ("fct_orders", "fct_margin", "rpt_revenue"))
STATUSES = {"good": 0, "retried": 0, "failed": 1, "interrupted": 2}


class Replay:
    """Writes dbt's files as dbt did, for the wrapper's own reader."""

    def __init__(self, folder, sender, case, *words, again="", **options):
        self.it, self.sender, self.options, self.case = recorded("exec", case), sender, options, case
        if again:  # as another invocation
            text = json.dumps(self.it)
            for name in (
                self.it["log"][0]["info"]["invocation_id"],
                self.it["log"][0]["info"]["extra"]["tasker_job"],
            ):
                text = text.replace(name, again)
            self.it = json.loads(text.replace("2026-12-31", "2027-01-01") if case == "retried" else text)
        self.folder, self.log, self.number = folder, self.it["log"], 0
        for name in "logs", "target":
            (folder / name).mkdir(exist_ok=True)
        mark = self.log[0]["info"]["extra"]["tasker_job"]
        self.job = {"id": mark, "started_at": self.log[0]["info"]["ts"]}
        self.dbt = Dbt(
            ["retry" if case == "retried" else "build", "--project-dir", str(folder), *words], mark
        )
        self.dbt.follow()
        (folder / "target/manifest.json").write_text(json.dumps(self.it["manifest"]))

    def until(self, event, node=None):
        with (self.folder / "logs/dbt.log").open("a") as log:
            while True:
                line = self.log.pop(0)
                print(json.dumps(line).replace("/opt/shop", str(self.folder)), file=log)
                if line["info"]["name"] == event and node in (
                    None,
                    line["data"].get("node_info", {}).get("unique_id"),
                ):
                    break
        self.at = line["info"]["ts"]
        self.dbt.follow()
        return self._tell()

    def end(self, **how):
        if not how:
            self.until("CommandCompleted")
            (self.folder / "target/run_results.json").write_text(json.dumps(self.it["results"]))
        self.dbt.finish()
        return self._tell(finished_at=self.at, **how or {"exit_status": STATUSES[self.case]})

    def _tell(self, **more):
        self.number += 1
        report = {
            "number": self.number,
            "at": self.at,
            "dbt": self.dbt.account(),
            "manifest": self.dbt.manifest,
        }
        reporting.send(self.sender, self.job | report | self.options | more)
        return latest(self.options.get("namespace", "default"))


@pytest.fixture
def replay(operator, tmp_path):
    return lambda *case, **options: Replay(tmp_path, reporting.client_of(operator.user), *case, **options)


@pytest.fixture
def bring(operator, replay):
    def by_its_way(way, case):
        if way == "exec":
            live = replay(case)
            live.until("NodeStart")
            return live.end()
        for event in recorded(way, case)["events"]:
            assert send(operator, event).status_code == 200
            fold_pending()
        return latest()

    return by_its_way


def latest(namespace="default"):
    run = Run.objects.filter(scenario__namespace=namespace).order_by(*NEWEST_FIRST).first()
    return run and load_run(run.id).document | {"id": run.id}


def states(run):
    return {it["name"]: it["state"] for it in run["tasks"] if not it["name"].startswith("exposure.")}


def answers(client, run):
    path = client.get(f"/api/v1/runs/{run['id']}/explain/").json()["critical_path"]["tasks"]
    advice = client.get(f"/api/v1/runs/{run['id']}/advice/").json()["advice"]
    return [it["name"] for it in path if not it["name"].startswith("test.")], advice[0]["text"].partition(
        ":"
    )[0]


@pytest.mark.parametrize("way", WAYS)
def test_it_gives_the_runs_the_path_and_the_advice_of_the_artifacts(bring, viewer, way):
    for case, state in zip(CASES, ("finished", "error", "finished", "cancelled"), strict=True):
        own = bring(way, case)
        imported(*artifacts(way, case), namespace="artifacts")
        theirs = latest("artifacts")
        assert (own["state"], states(own)) == (state, states(theirs))
        assert Scenario.objects.get(namespace="default").owners == theirs["owners"] == ["analytics"]
        assert (own["scenario"], own["key"]) == ("shop", theirs["key"])
        assert {it["name"]: it["after"] for it in own["tasks"]}.items() >= {
            it["name"]: it["after"] for it in theirs["tasks"] if it["name"] in states(theirs)
        }.items()
        (path, advice), (their_path, their_advice) = answers(viewer, own), answers(viewer, theirs)
        # Only these two hear of the node that was at work when dbt was interrupted.
        knows_more = case == "interrupted" and way != "plain"
        assert (path[-1] == ORDERS) if knows_more else (path == their_path), case
        assert advice == their_advice, case
    assert [str(it) for it in Scenario.objects.filter(namespace="default")] == ["shop"]
    assert Run.objects.filter(scenario__namespace="default").count() == 3


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("artifacts_first", [False, True])
def test_an_invocation_that_comes_two_ways_is_one_run_with_the_artifacts_times(bring, way, artifacts_first):
    for case in CASES[:3]:
        for step in (0, 1) if artifacts_first else (1, 0):
            bring(way, case) if step else imported(*artifacts(way, case))
        (theirs,) = imported(*artifacts(way, case), namespace="artifacts")
        own = load_run(latest()["id"]).exported()
        assert {name: it.get("attempts") for name, it in by_name(own).items()} == {
            name: it.get("attempts") for name, it in by_name(theirs).items()
        }
    assert Run.objects.filter(scenario__namespace="default").count() == 2


def test_exec_shows_the_whole_graph_at_once_and_then_each_node(replay):
    live = replay("good")
    assert live.until("FoundStats") is None
    run = live.until("ConcurrencyLine")
    assert (run["state"], len(run["tasks"]), set(states(run).values())) == ("running", 10, {"waiting"})
    assert (run["limit"], "limit_inferred" in run, len(by_name(run)[MARGIN]["after"])) == (2, False, 3)
    assert states(live.until("NodeStart", ORDERS))[ORDERS] == "running"
    assert states(live.until("NodeFinished", ORDERS))[ORDERS] == "finished"
    assert (live.end()["id"], latest()["limit"]) == (run["id"], 2)


def test_a_retry_by_exec_reopens_its_run_at_once(replay):
    failed = replay("failed").end()
    run = replay("retried").until("NodeStart", MARGIN)
    assert (run["id"], run["state"], len(by_name(run)[MARGIN]["attempts"])) == (failed["id"], "running", 2)


def test_a_selection_that_only_dbt_can_work_out_is_said_to_be_so(replay):
    run = replay("good", "-s", "state:modified+").until("NodeStart")
    assert (run["scenario"], len(run["tasks"])) == ("shop --select state:modified+", 1)
    assert "dbt selected 10 nodes" in run["caveat"]


@pytest.mark.parametrize(("how", "outcome"), [({"lost": True}, "lost"), ({"exit_status": -9}, "error")])
def test_a_dbt_that_is_killed_fails_at_the_node_that_was_running(replay, how, outcome):
    live = replay("good")
    live.until("NodeStart", ORDERS)
    run = live.end(**how)
    assert (run["state"], by_name(run)[ORDERS]["attempts"][0]["outcome"]) == ("error", outcome)
    assert states(run)[REVENUE] == "waiting"


@pytest.mark.parametrize(("status", "state"), [(0, "finished"), (1, "error")])
def test_a_dbt_whose_files_are_out_of_sight_is_one_task_and_says_why(replay, status, state):
    live = replay("good")
    live.at = live.log[-1]["info"]["ts"]
    run = live.end(exit_status=status)
    assert ([it["name"] for it in run["tasks"]], run["state"]) == (["dbt build"], state)
    assert "log and artifacts were not found" in run["caveat"]


def test_a_dbt_that_cannot_parse_its_project_is_a_failed_run(replay, tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: 'shop' # ours\n")
    live = replay("good")
    live.until("MainReportVersion")
    run = live.end(
        exit_status=2, output="Encountered an error:\nCompilation Error\n  Model 'x' was not found\n"
    )
    assert (run["scenario"], run["state"], run.get("caveat")) == ("shop", "error", None)
    assert "Model 'x' was not found" in run["tasks"][0]["attempts"][0]["message"]


def test_structured_events_expect_the_last_runs_nodes_from_the_start(bring, operator):
    bring("structured", "good")
    report_of(file("events.json", recorded("structured", "failed")["events"][:1]))
    assert (latest()["state"], list(states(latest()).values())) == ("running", ["waiting"] * 9)


@pytest.mark.parametrize("way", WAYS[1:])
def test_events_give_the_same_run_in_any_order(operator, way):
    events = recorded(way, "failed")["events"]
    assert after_sending(operator, shuffled(events, 1, 7)) == after_sending(operator, [events])


@pytest.mark.parametrize("way", WAYS[1:])
def test_one_file_with_a_build_and_its_retry_is_one_run(db, way):
    (run,) = imported(
        file("events.json", recorded(way, "retried")["events"] + recorded(way, "failed")["events"])
    )
    assert (run["state"], len(by_name(run)[MARGIN]["attempts"])) == ("finished", 2)


@pytest.mark.parametrize(
    ("end", "node", "run"), [("FAIL", "error", "error"), ("COMPLETE", "finished", "finished")]
)
def test_a_node_that_ends_with_other_has_ended(db, end, node, run):
    events = recorded("structured", "good")["events"]
    for it in events:
        if it["eventType"] == "COMPLETE" and it["job"]["name"] in (REVENUE, "dbt-run-shop"):
            it["eventType"] = "OTHER" if it["job"]["name"] == REVENUE else end
    (exported,) = imported(file("events.json", events))
    assert (states(exported)[REVENUE], exported["state"]) == (node, run)


def test_the_artifacts_move_a_run_of_events_to_the_scenario_of_its_selection(bring):
    bring("structured", "good")
    it = recorded("structured", "good")
    it["results"]["args"]["select"] = ["shop"]
    imported(file("run_results.json", it["results"]), file("manifest.json", it["manifest"]))
    bring("structured", "good")
    assert [str(it.scenario) for it in Run.objects.all()] == ["shop --select shop"]
    assert Scenario.objects.count() == 1


def test_a_name_or_a_namespace_that_was_chosen_for_dbt_stays(db):
    text = json.dumps(recorded("plain", "good")["events"]).replace("dbt-run-shop", "hourly")
    imported(file("events.json", text.replace('"namespace": "dbt"', '"namespace": "ci"')))
    imported(*artifacts("plain", "good"), namespace="ci")
    assert [str(it.scenario) for it in Run.objects.all()] == ["ci:hourly"]


@pytest.mark.parametrize("way", ["plain", "structured"])
def test_the_estates_events_are_one_run_of_nine_nodes(db, way):
    (run,) = imported(file("events.json", recorded_events(f"estate/dbt-ol-{way}")))
    assert (run["scenario"], len(run["tasks"]), Scenario.objects.count()) == ("shop", 9, 1)


def test_owners_and_groups_become_owners(db):
    it = recorded("exec", "good")
    it["manifest"]["nodes"][MARGIN]["config"] |= {
        "group": "finance",
        "meta": {"owner": ["ann", {"name": "bo"}, 3]},
    }
    it["manifest"]["groups"] = {
        "group.shop.finance": {"name": "finance", "owner": {"email": "fin@example.org"}}
    }
    imported(file("run_results.json", it["results"]), file("manifest.json", it["manifest"]))
    assert Scenario.objects.get().owners == ["analytics", "ann", "bo", "fin@example.org", "finance"]


def test_a_second_retry_joins_the_same_run(replay):
    failed, first = replay("failed").end(), replay("retried")
    first.it["results"]["results"][0]["status"] = "error"
    first.case = "failed"
    assert first.end()["state"] == "error"
    second = replay("retried", again="second")
    second.until("ConcurrencyLine")
    second.until("NodeStart")
    run = second.end()
    assert (run["id"], run["state"], len(by_name(run)[MARGIN]["attempts"])) == (failed["id"], "finished", 3)


def test_a_rerun_under_one_key_gets_past_a_parsing_error_and_its_artifacts_join_it(replay):
    broken = replay("good", again="broken", key="k", scenario="shop")
    broken.until("MainReportVersion")
    assert broken.end(exit_status=2)["state"] == "error"
    assert replay("interrupted", key="k", scenario="shop").end()["state"] == "cancelled"
    assert states(latest())["dbt build"] == "finished"
    imported(*artifacts("exec", "interrupted"))
    assert Run.objects.get().key == "k"


def test_a_build_that_was_only_cut_off_from_us_leaves_no_failure(replay):
    live = replay("good", key="k")
    live.until("ConcurrencyLine")
    Job.objects.update(is_open=False, is_pending=True)
    folding.fold_pending()
    assert (latest()["state"], live.end()["state"]) == ("error", "finished")


def test_a_token_for_one_scenario_removes_no_run_of_another(replay, operator):
    replay("good").until("NodeStart")
    other = replay("good", scenario="backup", id="other")
    other.sender = reporting.client_of(operator.user, scenario="backup")
    other.until("NodeStart")
    assert sorted(str(it.scenario) for it in Run.objects.all()) == ["backup", "shop"]


@pytest.mark.parametrize(("counted", "state"), [({}, "waiting"), ({"actual": "3"}, "error")])
def test_plain_events_call_a_skipped_test_failed_and_we_do_not(db, counted, state):
    events = recorded("plain", "failed")["events"]
    test = json.loads(json.dumps(next(it for it in events if it["job"]["name"].endswith(".test"))))
    test["job"]["name"] = test["job"]["facets"]["dbt_node"]["unique_id"] = "test.shop.no_bad"
    test["run"] |= {"runId": "1", "facets": test["run"]["facets"] | {"test": {"tests": [counted]}}}
    (run,) = imported(file("events.json", [*events, test | {"eventType": "FAIL"}]))
    assert states(run)["test.shop.no_bad"] == state


def with_hooks(case, end_status="success", change=lambda results: None):
    it = recorded("exec", case)
    change(it["results"])
    results, end = it["results"]["results"], it["results"]["metadata"]["generated_at"]
    start = min(part["started_at"] for one in results for part in one["timing"])
    for name, at in ("operation.shop.shop-on-run-start-0", start), ("operation.shop.shop-on-run-end-0", end):
        results.append(
            {"unique_id": name, "status": "success", "timing": [{"started_at": at, "completed_at": at}]}
        )
        it["manifest"]["nodes"][name], it["manifest"]["parent_map"][name] = {}, []
    results[-1]["status"] = end_status
    return file("run_results.json", it["results"]), file("manifest.json", it["manifest"])


def test_an_end_hook_makes_up_for_no_failure_and_hooks_change_no_saving(viewer):
    def ask(question, namespace="default", **query):
        return viewer.get(f"/api/v1/runs/{latest(namespace)['id']}/{question}/", query).json()

    imported(*with_hooks("failed"))
    assert ask("explain")["milestones"][0]["status"] == "blocked"
    imported(*with_hooks("retried"))
    for case in "failed", "retried":
        imported(*artifacts("exec", case), namespace="bare")
    assert ask("explain")["milestones"][0]["status"] == "met"
    saving, without = (ask("whatif", it, tries="fct_margin=1")["saves"] for it in ("default", "bare"))
    assert saving == pytest.approx(without, abs=0.1)
    assert saving > 2


def test_a_failure_before_a_task_that_ran_anyway_is_not_tolerated_in_a_run_that_failed(viewer):
    run = save(task("load", (0, 1, "error")), task("clean", (1, 2), after="load"), state="error")
    assert viewer.get(f"/api/v1/runs/{run.row.id}/explain/").json()["milestones"][0]["status"] == "blocked"


def test_a_retry_under_a_key_keeps_only_the_first_start_hook(db):
    imported(*with_hooks("failed"), key="k")
    imported(*with_hooks("retried"), key="k")
    assert len(by_name(latest())["operation.shop.shop-on-run-start-0"]["attempts"]) == 1


@pytest.mark.parametrize(("second", "state"), [("test.", "error"), ("model.", "finished")])
def test_only_the_same_nodes_again_make_up_for_a_failed_end_hook(db, second, state):
    def only(prefix, day):
        def change(results):
            results |= json.loads(json.dumps(results).replace("2026-12-31", day))
            results["results"] = [it for it in results["results"] if it["unique_id"].startswith(prefix)]
            results["metadata"]["invocation_id"] = day

        return change

    imported(*with_hooks("good", "error", only("model.", "2026-03-14")), key="k")
    imported(*with_hooks("good", "success", only(second, "2026-03-15")), key="k")
    assert latest()["state"] == state


def test_another_selection_under_one_key_gets_past_no_failure(replay):
    broken = replay("good", "--select", "fct_orders", again="broken", key="k", scenario="shop")
    broken.until("MainReportVersion")
    broken.end(exit_status=2)
    run = replay("good", key="k", scenario="shop").end()
    assert (run["state"], states(run)["dbt build --select fct_orders"]) == ("error", "error")


def test_a_retry_whose_start_hook_fails_has_delivered_nothing(viewer):
    results, manifest = with_hooks("retried")
    broken = json.loads(results.read(-1))
    broken["results"][-2]["status"] = "error"
    imported(*with_hooks("failed"))
    imported(file("run_results.json", broken), manifest)
    (card,) = viewer.get(f"/api/v1/runs/{latest()['id']}/explain/").json()["milestones"]
    assert (latest()["state"], card["status"]) == ("error", "blocked")


def test_the_rerun_after_a_parse_error_waited_for_that(replay, viewer):
    broken = replay("good", again="broken", key="k", scenario="shop")
    broken.until("MainReportVersion")
    broken.end(exit_status=2)
    run = replay("good", key="k", scenario="shop").end()
    path = viewer.get(f"/api/v1/runs/{run['id']}/explain/").json()["critical_path"]["tasks"]
    assert (run["state"], path[0]["name"]) == ("finished", "dbt build")


def test_a_watched_retry_stores_its_end_hook_once(replay):
    def watched(case):
        live, hook = replay(case), "operation.shop.shop-on-run-end-0"
        live.it["manifest"]["nodes"][hook], live.it["manifest"]["parent_map"][hook] = (
            {"name": "hook", "fqn": [], "tags": []},
            [],
        )
        (live.folder / "target/manifest.json").write_text(json.dumps(live.it["manifest"]))
        last = max(at for at, it in enumerate(live.log) if it["info"]["name"] == "NodeFinished")
        info = live.log[last]["info"]
        live.log[last + 1 : last + 1] = [
            {
                "info": info | {"name": name},
                "data": {"node_info": {"unique_id": hook, "node_status": "success"}},
            }
            for name in ("LogHookStartLine", "LogHookEndLine")
        ]
        timing = [{"started_at": info["ts"], "completed_at": info["ts"]}]
        live.it["results"]["results"].append({"unique_id": hook, "status": "success", "timing": timing})
        live.until("LogHookStartLine")
        live.until("LogHookEndLine")
        return by_name(live.end())[hook]

    watched("failed")
    assert [it["outcome"] for it in watched("retried")["attempts"]] == ["finished"]


def test_a_rerun_under_one_key_keeps_the_first_success_of_the_end_hook(db):
    def later(results):
        results |= json.loads(json.dumps(results).replace("2026-12-31", "2027-01-01"))
        results["metadata"]["invocation_id"] = "again"

    imported(*with_hooks("good"), key="k")
    first = by_name(latest())["operation.shop.shop-on-run-end-0"]["attempts"]
    imported(*with_hooks("good", change=later), key="k")
    assert by_name(latest())["operation.shop.shop-on-run-end-0"]["attempts"][:-1] == first
