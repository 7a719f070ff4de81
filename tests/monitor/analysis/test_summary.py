from math import nan

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.analysis.summary import TIMING, aligned

IDS = st.lists(st.integers(1, 5), unique=True)


@given(st.lists(IDS, max_size=5), st.lists(st.integers(0, 6), max_size=6))
def test_each_run_has_a_row_and_each_task_a_column(listed, wanted):
    rows = [{it: (it, *[10 * run + it] * 6, True, False) for it in ids} for run, ids in enumerate(listed)]
    absent = 0, *[nan] * 6, False, False
    table = aligned([np.array(list(it.values()), TIMING) for it in rows], np.array(wanted, np.int64))
    expected = np.array([row.get(it, absent) for row in rows for it in wanted], TIMING)
    assert (table.shape, table.tobytes()) == ((len(listed), len(wanted)), expected.tobytes())
