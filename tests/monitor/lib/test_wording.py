import pytest

from monitor.lib.wording import duration, listing, plain


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.0124, "12 ms"),
        (0.9999, "1 s"),
        (4.94, "4.9 s"),
        (59.7, "1 min"),
        (202, "3 min 22 s"),
        (3599.8, "1 h 00 min"),
        (3840, "1 h 04 min"),
        (200_000, "2 d 08 h"),
    ],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_listings():
    assert [plain(listing(list("abcde"[:n]))) for n in (1, 2, 3, 5)] == [
        "a",
        "a and b",
        "a, b and c",
        "a, b, c and 2 more",
    ]
