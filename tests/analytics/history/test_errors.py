import pytest

from analytics.history.errors import pattern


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
