"""A dataset that one scenario writes and another reads links the two."""

from itertools import permutations

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from monitor.models import DatasetUse, ScenarioLink
from monitor.sources.openlineage.folding import fold_pending
from monitor.store.link_map import link_map
from tests.airflow import recorded_events
from tests.monitor.sources.openlineage.sending import ran, send

pytestmark = pytest.mark.django_db

DAY = 86_400
WRITER = ran("load", 0, 5, parent="ingest", writes="orders")
READER = ran("sum", 10, 15, parent="report", reads="orders rates", writes="totals")
OWN_WRITER = ran("fix", 6, 9, parent="report", writes="orders")


@pytest.fixture
def arrive(operator, django_capture_on_commit_callbacks):
    def one_by_one(*batches):
        for batch in batches:
            assert send(operator, batch).status_code == 200
            with django_capture_on_commit_callbacks(execute=True):
                fold_pending()

    return one_by_one


def links():
    found = ScenarioLink.objects.filter(origin="dataset", kind="wait")
    return sorted(found.values_list("upstream", "upstream_task", "scenario", "task", "stated_by__name"))


@pytest.mark.parametrize("batches", list(permutations([WRITER, READER])))
def test_either_may_be_seen_first(arrive, batches):
    arrive(*batches)
    assert links() == [("ingest", "load", "report", "sum", "report")]
    assert link_map().above(("default", "report")) == [("default", "ingest")]


@pytest.mark.parametrize("batches", list(permutations([WRITER, READER, OWN_WRITER])))
def test_what_a_scenario_writes_itself_is_no_link(arrive, batches):
    arrive(*batches)
    assert links() == []


def test_what_is_known_costs_no_query(arrive):
    arrive(WRITER, ran("sum", 10, 15, reads="orders"), ran("sum", 20, 25, run="again", reads="orders"))
    with CaptureQueriesContext(connection) as queries:
        arrive(ran("sum", DAY, DAY + 5, run="next", reads="orders"))
    assert not [it for it in queries if "datasetuse" in it["sql"]]


def test_a_link_goes_once_the_reader_has_long_run_without_the_dataset(arrive):
    arrive(ran("load", 0, 5, writes="orders"), ran("sum", 10, 15, reads="orders"))
    for days, expected in (31, 1), (50, 0):
        arrive(ran("sum", days * DAY, days * DAY + 5, run=f"day {days}", reads="rates"))
        assert len(links()) == expected
    assert DatasetUse.objects.count() == 2


def test_an_airflow_task_reads_what_a_dbt_model_wrote(arrive):
    of_dbt = recorded_events("estate/dbt-ol-structured")
    (revenue, *_) = (it for one in of_dbt for it in one.get("outputs", ()) if it["name"].endswith("revenue"))
    task = next(it for it in recorded_events("estate/airflow") if it["job"]["name"] == "publish.export_marts")
    arrive(of_dbt, [task | {"inputs": [revenue]}])
    assert links() == [("shop", "model.shop.rpt_revenue", "publish", "export_marts", "publish")]
