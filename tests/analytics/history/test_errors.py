from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analytics.history.errors import Failure, pattern, recurring
from tests.builders import START


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("reset after 1,482,113 rows", "reset after 7 rows"),
        ("job 3f2b8c1e-aaaa-4bbb-8ccc-abcdefabcdef died", "job 00000000-1111-4222-8333-444444444444 died"),
        ("at 2026-03-14T01:00:02.5Z: gone", "at 2026-11-02 23:59:59Z: gone"),
        ("since Mon Mar 2 09:00:00 AM", "since Fri Nov 27 11:30:00 PM"),
        ("<Cursor at 0x7fab12>", "<Cursor at 0x1>"),
        ("query_01b2c3d4e5f6 cancelled", "query_9zz8yy7xx6ww cancelled"),
        ("\x1b[31mdeadlock\x1b[0m\n detected", "deadlock detected"),
    ],
)
def test_numbers_ids_and_times_make_no_difference(one, other):
    assert pattern(one) == pattern(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('relation "orders" does not exist', 'relation "customers" does not exist'),
        ("may fail", "mar fail"),
        ("facade", "decade"),
    ],
)
def test_words_do(one, other):
    assert pattern(one) != pattern(other)


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4, st.booleans()), max_size=20))
def test_adding_failures_to_groups_gives_the_groups_of_all_and_leaves_those_alone(drawn):
    failures = [
        (
            Failure(run, task, name, 1, True, START + timedelta(at), START, 1.5, "error", "ab"[text % 2]),
            is_new,
        )
        for task, (run, name, at, text, is_new) in enumerate(drawn)
    ]
    old, new = ([it for it, is_new in failures if is_new == wanted] for wanted in (False, True))
    earlier = recurring(old)
    assert list(recurring(new, besides=earlier).items()) == list(recurring(old + new).items())
    assert earlier == recurring(old)
