import threading
from itertools import count

from django.utils import timezone

from monitor.live.lazy_refresh import lazily_refreshed, refresher


def test_a_cheap_part_is_always_fresh(db, monkeypatch):
    monkeypatch.setattr("monitor.live.lazy_refresh.CHEAP", 60)
    numbers = count()
    assert [lazily_refreshed("part", numbers.__next__) for _ in range(3)] == [0, 1, 2]


def test_nobody_waits_for_the_next_of_a_costly_part_and_it_is_in_their_zone(db, monkeypatch):
    for name, value in ("CHEAP", 0), ("REST", 0), ("OLDEST", 600):
        monkeypatch.setattr(f"monitor.live.lazy_refresh.{name}", value)
    may_end = threading.Event()

    def slowly():
        return may_end.wait(60) and timezone.get_current_timezone_name()

    with timezone.override("Asia/Tokyo"):
        assert [lazily_refreshed("part", it) for it in (lambda: "first", slowly, slowly)] == ["first"] * 3
        may_end.set()
    refresher.step()
    with timezone.override("Asia/Tokyo"):
        assert lazily_refreshed("part", slowly) == "Asia/Tokyo"
    assert lazily_refreshed("part", slowly) == "UTC"
    refresher.step()
