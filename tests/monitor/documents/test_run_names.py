from zoneinfo import ZoneInfo

import pytest

from monitor.documents.run_names import run_name
from tests.builders import START


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("scheduled__2026-03-14T01:00:00+00:00", "2026-03-14 02:00"),
        ("manual__2026-03-14T01:00:07.123456+00:00", "2026-03-14 02:00:07 manual"),
        ("asset_triggered__2026-03-14T23:30:07.1+00:00_x7Yq2bCd", "2026-03-15 00:30:07 asset triggered"),
        ("1b4e28ba-2fa1-11d2-883f-0016d3cca427", "2026-03-14 02:00 1b4e28ba"),
        ("manual__2026-03-14T01:00:00+00:00_second_try", None),
        ("manual__2026-13-14T01:00:00+00:00", None),
        ("scheduled__9999-12-31T23:59:59-05:00", None),
        ("2026-03-14", None),
    ],
)
def test_a_generated_key_is_shown_as_its_date_and_a_chosen_one_as_it_is(key, name):
    assert run_name(key, START, ZoneInfo("Europe/Prague")) == (name or key)
