from datetime import UTC, datetime

import pytest
from django.db import DataError, connection, transaction

from monitor.lib.postgres import LONGEST_KEPT, MOST_IDLE_CURSORS, as_tuple, each_row, fetch

pytestmark = pytest.mark.django_db
COUNTING = "SELECT generate_series(1, %s)"


def test_a_statement_takes_arguments_of_another_type_each_time():
    for value in 1, 2**40, "it's 100%s", None, [1], datetime(2026, 3, 14, tzinfo=UTC):
        assert fetch(as_tuple, "SELECT %s", value) == [(value,)]


def test_a_statement_can_be_run_while_its_rows_are_being_read():
    assert [fetch(int, COUNTING, it) for (it,) in each_row(COUNTING, 3)] == [[1], [1, 2], [1, 2, 3]]


def test_a_statement_works_again_after_an_error_and_after_rows_that_were_not_read():
    with pytest.raises(DataError), transaction.atomic():
        fetch(int, "SELECT 6 / %s", 0)
    next(each_row(COUNTING, 5))
    assert (fetch(int, "SELECT 6 / %s", 2), fetch(int, COUNTING, 2)) == ([3], [1, 2])


def test_a_row_that_cannot_be_read_is_an_error_of_djangos():
    with pytest.raises(DataError):
        fetch(as_tuple, "SELECT '12000-01-01'::timestamptz")


def test_a_connection_keeps_few_cursors_and_none_with_large_arguments():
    for number in range(2 * MOST_IDLE_CURSORS):
        fetch(int, f"SELECT {number}")
    fetch(int, "SELECT length(%s)", "x" * LONGEST_KEPT)
    idle = connection.connection.tasker_idle_cursors
    assert (len(idle), "SELECT length(%s)" in idle) == (MOST_IDLE_CURSORS, False)
