import pytest

from tests.builders import every_page, save, task


@pytest.fixture
def runs(db):
    ended = save(task("a", (0, 1, "error"), retry_limit=1), task("b", after="a"), key="ended")
    return ended, *(
        save(task("a", (0, 1)), task("b", after="a"), task("c", after="b"), key=key) for key in "12"
    )


def test_a_runs_readiness_filters_and_pages(viewer, runs):
    address = f"/api/v1/runs/{runs[1].row.id}/readiness/?page_size=1"

    def names(query=""):
        return [it["name"] for it in every_page(viewer, address + query)]

    assert [it["blocking_reason"] for it in every_page(viewer, address)] == [
        "invalid_state",
        None,
        "dependencies_not_satisfied",
    ]
    assert (names("&ready=true"), names("&ready=false"), names("&blocking_reason=invalid_state")) == (
        ["b"],
        ["a", "c"],
        ["a"],
    )
    assert names(f"&task={runs[1].task_ids['c']},{runs[1].task_ids['a']}") == ["a", "c"]


def test_the_batch_forms_agree_with_the_single_ones_and_default_to_the_active_runs(viewer, runs):
    ids = [run.row.id for run in runs]
    contexts = [viewer.get(f"/api/v1/runs/{it}/context/").json() for it in ids]
    tasks = [row for it in ids for row in every_page(viewer, f"/api/v1/runs/{it}/readiness/")]
    chosen = f"page_size=2&run={ids[2]},{ids[0]}&run={ids[1]},999999"
    assert list(every_page(viewer, f"/api/v1/contexts/?{chosen}")) == contexts
    assert list(every_page(viewer, f"/api/v1/readiness/?{chosen}")) == tasks
    assert list(every_page(viewer, f"/api/v1/contexts/?{chosen}&health_status=blocked")) == contexts[:1]
    assert list(every_page(viewer, "/api/v1/contexts/")) == contexts[1:]
    assert list(every_page(viewer, "/api/v1/contexts/?run=")) == []


def test_levels(viewer, runs):
    address = f"/api/v1/runs/{runs[1].row.id}/levels/"
    assert [it["level"] for it in every_page(viewer, f"{address}?page_size=2")] == [0, 1, 2]
    expected = {"next": None, "results": [{"task_id": runs[1].task_ids["b"], "level": 1}], "highest_level": 2}
    assert viewer.get(address, {"level": 1}).json() == expected


@pytest.mark.parametrize("run_id", [999_999, 10**30])
def test_an_unknown_run_is_a_404(viewer, run_id):
    assert {
        viewer.get(f"/api/v1/runs/{run_id}/{it}/").status_code for it in ("readiness", "context", "levels")
    } == {404}


@pytest.mark.parametrize(
    ("address", "name", "value"),
    [
        *(("readiness", "run", value) for value in ("x", "1,-2", "9" * 30, ",".join("1" * 1001))),
        ("readiness", "ready", "perhaps"),
        ("runs", "cursor", "cD14"),
        ("runs", "page_size", "abc"),
        ("analytics/bottlenecks", "scenario", "etl"),
        ("contexts", "health_status", "fine"),
        ("contexts", "page_size", "0"),
        *(("contexts", "cursor", value) for value in ("x", "é", "e30=")),
        *(("analytics/bottlenecks", "period", value) for value in ("0", "-1", "week", "1.5", "9999d")),
        ("analytics/bottlenecks", "name", "a\x00"),
        ("analytics/slowest-runs", "limit", "0"),
        ("analytics/performance", "start", "noon"),
        ("analytics/metrics", "since", "0001-01-01T00:00:00+09:00"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_parameter_gets_a_400_that_names_it(viewer, address, name, value):
    reply = viewer.get(f"/api/v1/{address}/", {name: value})
    assert (reply.status_code, list(reply.json())) == (400, [name])
