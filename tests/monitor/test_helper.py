import os

from monitor import helper
from tests.processes import until


def test_much_work_moves_to_another_process_and_none_of_it_waits_for_that_to_start(monkeypatch):
    monkeypatch.setattr(helper, "WINDOW_SECONDS", 0.1)
    aside = helper.Helper()
    assert aside.run(os.getpid) == os.getpid()
    monkeypatch.setattr(helper, "BEGINS_AT", 0)
    monkeypatch.setattr(helper, "ENDS_BELOW", 0)
    assert [aside.run(os.getpid) for _ in range(2)] == [os.getpid()] * 2
    until(lambda: aside.run(os.getpid) != os.getpid())
    monkeypatch.setattr(helper, "ENDS_BELOW", 1)
    until(lambda: aside.run(os.getpid) == os.getpid())
