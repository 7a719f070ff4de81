import re
import threading
from concurrent.futures import ThreadPoolExecutor

from monitor.sharing import shared
from tests.builders import save, signed_in, task, text_of


def refreshed(client, as_of, address="/monitor/"):
    reply = client.get(address, headers={"HX-Request": "true", "Tasker-As-Of": str(as_of)})
    return reply, float(re.search(r'data-as-of="(.*?)"', reply.text)[1])


def test_viewers_share_one_rendering_until_it_is_older_than_a_change(viewer, operator):
    save(task("first", (0, 1)))
    other = signed_in("viewer", "another")
    reply, rendered_at = refreshed(viewer, 1)
    assert ("csrf" in reply.text, "<html" in reply.text) == (False, False)
    save(task("second", (0, 1)))
    assert refreshed(other, rendered_at)[0].content == reply.content
    assert refreshed(operator, 1)[1] > rendered_at
    assert "second" in text_of(refreshed(other, rendered_at + 0.001)[0])
    other.post("/accounts/preferences/", {"timezone": "Asia/Tokyo"})
    assert "10:00:00" in text_of(refreshed(other, 1)[0])


def test_a_whole_page_is_never_shared(viewer):
    other = signed_in("viewer", "another")
    viewer.get("/monitor/", headers={"Tasker-As-Of": "1"})
    assert "another" in text_of(other.get("/monitor/", headers={"Tasker-As-Of": "1"}))


def test_a_run_that_is_shared_follows_its_writes(viewer):
    run = save(task("a", (0, 60)))
    assert "Finished in 1 min" in text_of(viewer.get(run.row.get_absolute_url()))
    save(task("b", (60, 120), after="a"))
    assert "Finished in 2 min" in text_of(viewer.get(run.row.get_absolute_url()))


def test_callers_who_miss_together_compute_once():
    arrived, calls = threading.Barrier(8), []

    def ask(_):
        arrived.wait()
        return shared("key", lambda: calls.append(sum(range(10**6))) or object(), 60, size=lambda _: 1)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(ask, range(8)))) == len(calls) == 1
