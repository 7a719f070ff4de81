import pytest

from tests.builders import HOUR, database_now, every_page, save, task, text_of

PAGE = "/stats/bottlenecks/"


@pytest.fixture
def history(db):
    def run(key, hours_ago, *outcomes, **more):
        start = int(database_now() - hours_ago * HOUR)
        tries = [(start + 100 * n, start + 100 * (n + 1), outcome) for n, outcome in enumerate(outcomes)]
        save(
            task("m.load", *tries, label="load", retryable=False),
            task("side", (start, start + 10)),
            key=key,
            **more,
        )

    run("1", 0.5, "finished", version="1")
    run("2", 2, "error", "finished", version="2")
    run("3", 10, "error", "error", "error", "error", "error", version="2")
    run("old", 50, "finished", version="2")
    run("1", 3, "finished", namespace="finance", scenario="<b>close</b>")


def test_the_screen_shows_health_trends_scores_and_the_spread_of_tries(viewer, history):
    text = text_of(viewer.get("/stats/bottlenecks/"))
    assert "Tuning load in nightly gains the most, up to 1 min 37 s a run" in text
    assert "Health score 75 Warning" in text
    assert "1 h 1 100% 0% 1 min 40 s 4 h 3 100% 0% 2 min 13 s 24 h 4 75% 25%" in text
    assert (
        "nightly version 2 2 5 min 50 s 8 min 05 s 50% 100% once: 2, twice: 1, four times or more: 1 100"
        in text
    )
    assert (
        "load nightly 3 1 min 40 s 1 min 40 s 0% 67% once: 1, twice: 1, four times or more: 1 100% 100"
        in text
    )
    assert "<b>close</b> finance" in text


@pytest.mark.parametrize(
    ("query", "runs", "health"),
    [
        ({"namespace": "finance"}, [1], 100),
        ({"name": "nightly"}, [2, 1], 66.6667),
        ({"version": "2", "period": "3d"}, [3], 66.6667),
        ({"period": 1}, [1], 100),
    ],
)
def test_the_filters_narrow_the_screen_and_the_api_alike(viewer, history, query, runs, health):
    context = viewer.get(PAGE, query).context
    assert (
        [line.row.execution_count for line in context["scenario_lines"]],
        context["trends"].system_health_score,
    ) == (runs, health)
    assert [
        it["execution_count"]
        for it in viewer.get("/api/v1/analytics/bottlenecks/", query).json()["scenarios"]
    ] == runs


def test_each_row_leads_to_its_runs(viewer, history):
    context = viewer.get(PAGE, {"name": "nightly"}).context
    assert [run.key for run in viewer.get(context["scenario_lines"][0].runs_url).context["runs"].items] == [
        "3",
        "2",
    ]
    tasks = viewer.get(context["task_lines"][0].runs_url).context["tasks"].items
    assert sorted((str(it), it.run.key) for it in tasks) == [("load", "1"), ("load", "2"), ("load", "3")]


def test_the_highest_score_leads_even_if_it_is_not_among_the_longest(viewer):
    start = int(database_now() - HOUR)
    save(*(task(f"wide{n}", (start, start + 200 + n)) for n in range(22)), scenario="wide", version="1")
    for key in range(5):
        save(task("hot", (start, start + 100)), scenario="wide", key=f"hot {key}")
    longest, by_score = (viewer.get(PAGE, query).context for query in ({}, {"sort": "score"}))
    assert (longest["best"].label, longest["task_lines"][0].label, by_score["task_lines"][0].label) == (
        "hot",
        "wide21",
        "hot",
    )
    assert len(viewer.get(by_score["scenario_lines"][0].runs_url).context["runs"].items) == 5


def test_the_blocked_count_leads_to_those_runs(viewer):
    save(task("a", (0,)), task("b", (0, 1, "error"), retry_limit=1), key="blocked")
    save(task("a", (0,)), key="healthy")
    assert b'href="/monitor/?health=blocked"' in viewer.get(PAGE).content
    assert [run.key for run in viewer.get("/monitor/?health=blocked").context["runs"].items] == ["blocked"]


def test_an_empty_period_and_a_bad_filter_say_what_to_do(viewer):
    assert "There are no runs yet" in text_of(viewer.get(PAGE))
    save(task("a", (0, 1)))
    assert "Choose a longer period" in text_of(viewer.get(PAGE))
    save(task("a", (int(database_now()) - 60, int(database_now()) - 9)), key="2")
    assert "will be listed within 2 min" in text_of(viewer.get(PAGE))
    assert "because of “period”" in text_of(viewer.get(PAGE, {"period": "x"}))


def test_the_api_takes_empty_filters_for_all_and_says_when_it_hit_the_cache(viewer, history):
    for address in ("bottlenecks/?namespace=&name=&version=&period=", "performance/"):
        first, second = (viewer.get(f"/api/v1/analytics/{address}").json() for _ in range(2))
        assert (first["cache_metadata"]["hit"], second["cache_metadata"]["hit"]) == (False, True)
    assert (
        first["system_health_score"],
        viewer.get("/api/v1/analytics/metrics/").json()["run_throughput"],
    ) == (75, 1)


def test_the_slowest_single_runs_and_tasks_page_through_ties(viewer, history):
    runs = every_page(viewer, "/api/v1/analytics/slowest-runs/?page_size=1")
    assert [it["duration_seconds"] for it in runs] == [500, 200, 100, 100]
    tasks = every_page(viewer, "/api/v1/analytics/slowest-tasks/?page_size=2&limit=4&name=nightly")
    assert [(it["name"], it["duration_seconds"]) for it in tasks] == [("m.load", 100)] * 2 + [
        ("side", 10)
    ] * 2


def test_it_leads_with_the_task_whose_tuning_gains_most_under_its_own_label(viewer):
    start = int(database_now() - HOUR)

    def timed(name, begins, ends, **more):
        return task(name, (start + begins, start + ends), **more)

    twins = timed("left", 900, 1500, after="sensor"), timed("right", 900, 1495, after="sensor")
    load = timed("load", 1500, 1700, after="left right", label="Load orders")
    save(timed("sensor", 0, 900, sensor=True), *twins, load)
    save(timed("load", 0, 10, label="Load prices"), scenario="prices")
    text = text_of(viewer.get(PAGE))
    assert "Tuning Load orders in nightly gains the most, up to 3 min 20 s a run" in text
    assert "Load prices prices" in text


def test_a_row_leads_to_all_the_runs_that_it_counts_and_the_lists_are_paged(viewer):
    start = int(database_now() - HOUR)
    for key in range(30):
        save(task("load", (start, start + 100)), key=str(key))
    for number in range(11):
        save(task("quick", (start, start + 1 + number)), scenario=f"small {number}")
    context = viewer.get(PAGE).context
    assert context["task_lines"][0].row.execution_count == 30
    assert len(viewer.get(context["task_lines"][0].runs_url).context["tasks"].items) == 30
    assert "1–25 of 30" in viewer.get(context["scenario_lines"][0].runs_url).text
    last = viewer.get(PAGE, {"scenarios": 2}).context["scenario_lines"]
    assert [it.label for it in last] == ["small 1", "small 0"]
