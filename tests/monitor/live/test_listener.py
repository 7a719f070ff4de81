"""Which news goes into one message."""

import time
from types import SimpleNamespace

from monitor.live.listener import Listener

CARDS = "cards,cards-1,cards-of-2"


def messages(*payloads):
    """Each wait for the database gives the next payload, or times out at an empty one."""
    coming, listener, told = list(payloads), Listener(), []

    def notifies(timeout, stop_after):
        payload = coming.pop(0)
        time.sleep(0 if payload else timeout)
        return [SimpleNamespace(payload=payload)] * bool(payload)

    while coming:
        told.append(",".join(sorted(listener._gathered(SimpleNamespace(notifies=notifies)))))
    return told


def test_the_cards_of_one_change_are_passed_on_at_once():
    assert messages("1", CARDS, "2") == ["1", CARDS, "2"]


def test_cards_go_with_the_next_change_while_changes_keep_coming():
    assert messages("1", "2", CARDS, "3", CARDS, "4") == ["1", "2", f"3,{CARDS}", f"4,{CARDS}"]


def test_cards_go_alone_when_no_change_follows_and_the_next_do_not_wait():
    assert messages("1", "2", CARDS, "", CARDS, "3") == ["1", "2", CARDS, CARDS, "3"]


def test_changes_with_a_pause_between_them_hold_no_cards_back():
    assert messages("1", "", "", "2", CARDS, "3") == ["1", "", "", "2", CARDS, "3"]
