import io
import json
import sys
from urllib.parse import urlsplit

import pytest
import requests

from analytics.alerts import ledger, sending
from analytics.alerts.conditions import Condition
from analytics.models import Alert, Notification, Receiver
from monitor.models import Scenario
from tests.builders import text_of
from tests.receivers import mail_server, webhook


@pytest.fixture
def hook(db):
    with webhook() as server:
        Receiver.objects.create(name="team", url=server.url)
        yield server


def holds(*names, kind="run_blocked", **of_scenario):
    found = [
        Condition(
            kind,
            name,
            f"{name} is blocked",
            "It <b>failed</b>.",
            "/runs/1/",
            Scenario(namespace="fin", name=name, **of_scenario),
        )
        for name in names
    ]
    ledger.record([kind], found, {it.full_key for it in found})
    while sending.send_due():
        pass


def titles(hook):
    return [it["title"] for it in hook.taken]


def test_an_alert_is_sent_once_with_its_cause_and_link(hook, settings, viewer):
    settings.TASKER_URL = "https://tasker.example.org"
    holds("a\nb")
    holds("a\nb")
    (message,) = hook.taken
    assert message["title"] == "a b is blocked"
    assert message["message"] == "It <b>failed</b>.\nhttps://tasker.example.org/runs/1/"
    assert "1 alert is open." in (page := text_of(viewer.get("/alerts/")))
    assert "It <b>failed</b>. Sent to team" in page
    assert [it["subject"] for it in viewer.get("/api/v1/alerts/?open=true").json()["results"]] == ["fin:a\nb"]


def test_a_receiver_that_is_down_gets_it_later_and_holds_up_no_other(hook, watch, viewer):
    with webhook() as other:
        Receiver.objects.create(name="other", url=other.url)
        hook.up = False
        holds("a")
        holds("a")
        assert (titles(other), len(hook.refused)) == (["a is blocked"], 1)
    page = text_of(viewer.get("/alerts/"))
    assert "team is not taking alerts" in page
    assert "hook-secret" not in page
    hook.up = True
    watch(seconds=6)
    holds("a")
    assert (titles(hook), Receiver.objects.get(name="team").failures) == (["a is blocked"], 0)


def test_a_crash_while_sending_loses_nothing(hook, watch, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sending, "send", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            holds("a")
    watch(seconds=31)
    holds("a")
    assert titles(hook) == ["a is blocked"]


def test_a_tasks_words_call_nobody_in_a_chat(hook):
    sending.send(hook.url.replace("json:", "mmost:"), "t", "@channel [here](http://x) <!here>")
    (text,) = (it["text"] for it in hook.taken)
    assert not any(markup in text for markup in ("@channel", "](", "<!"))
    assert "@channel [here](http://x) <!here>" in text.replace("\N{ZERO WIDTH SPACE}", "")


def test_a_flood_comes_as_one_message(hook):
    holds(*"abcdefgh")
    assert titles(hook) == ["8 alerts"]
    assert not Notification.objects.filter(sent_at=None).exists()


def test_a_receiver_gets_only_its_kinds_and_scenarios_and_never_an_example(hook):
    Receiver.objects.update(kinds=["run_blocked"], scenarios=["fin:a*", "c"])
    holds("ab", "b", "c")
    holds("ab", kind="run_slower")
    holds("ac", is_example=True)
    assert (titles(hook), Alert.objects.count()) == (["ab is blocked", "c is blocked"], 5)


def test_a_silence_keeps_back_what_it_covers_until_it_ends(hook, operator):
    asked = {"hours": 1, "subject": "a", "reason": "known"}
    assert operator.post("/api/v1/silences/", asked, "application/json").status_code == 400
    Scenario.objects.create(namespace="fin", name="a")
    silence = operator.post("/api/v1/silences/", asked, "application/json").json()
    holds("a", "b")
    assert titles(hook) == ["b is blocked"]
    assert "Every alert of a by operator: known" in text_of(operator.get("/alerts/"))
    operator.post(f"/api/v1/silences/{silence['id']}/end/")
    holds("a", "b")
    assert titles(hook) == ["b is blocked", "a is blocked"]


def test_a_silence_also_stops_what_is_waiting_to_be_sent(hook, watch, operator):
    hook.up = False
    holds("a")
    operator.post("/api/v1/silences/", {"hours": 1}, "application/json")
    hook.up = True
    watch(minutes=10)
    holds("a")
    assert titles(hook) == []


def test_an_admin_tests_a_receiver_and_never_sees_its_address_again(admin):
    add = "/admin/analytics/receiver/add/"
    assert "one URL that Apprise knows" in admin.post(add, {"name": "n", "url": "nonsense"}).text
    with webhook() as hook:
        form = {"name": "team", "url": hook.url, "active": "on", "_test": "1"}
        reply = admin.post(add, form, follow=True)
        assert (titles(hook), "Team took the test" in reply.text) == (["A test from Tasker Console"], True)
        hook.up = False
        again = admin.post(reply.request["PATH_INFO"], form | {"url": ""}, follow=True)
    assert "did not take the test" in again.text
    assert "hook-secret" not in reply.text + again.text + admin.get("/admin/analytics/receiver/").text


@pytest.mark.parametrize(
    ("url", "shape"),
    [
        ("https://hooks.slack.com/services/T000/B000/secret", "text"),
        (
            "https://prod-1.westeurope.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke"
            "?api-version=2016-06-01&sig=secret",
            "AdaptiveCard",
        ),
    ],
    ids=["Slack", "Teams"],
)
def test_a_chat_takes_its_webhooks_own_address_and_gets_its_own_format(monkeypatch, settings, url, shape):
    settings.TASKER_URL, sent = "https://tasker.example.org", []

    def instead_of_the_network(_, request, **options):
        sent.append(request)
        reply = requests.Response()
        reply.status_code, reply.raw = 200, io.BytesIO(b"ok")
        return reply

    monkeypatch.setattr("requests.adapters.HTTPAdapter.send", instead_of_the_network)
    sending.send(url, "nightly is blocked", "@channel failed.\nhttps://tasker.example.org/runs/1/")
    (request,) = sent
    message = json.dumps(json.loads(request.body))
    assert (urlsplit(request.url).hostname, "secret" in request.url) == (urlsplit(url).hostname, True)
    for part in shape, "nightly is blocked", "https://tasker.example.org/runs/1/":
        assert part in message
    assert "@channel" not in message


@pytest.mark.parametrize(
    ("url", "most", "text_of_payload"),
    [
        (
            f"discord://{'1' * 24}/{'t' * 64}",
            2000,
            lambda it: it.get("content") or it["embeds"][0]["description"],
        ),
        ("tgram://123456789:abcdefg_hijklmnop/100", 4096, lambda it: it["text"]),
        ("pagerduty://key@token", 1024, lambda it: it["payload"]["summary"]),
    ],
)
@pytest.mark.parametrize("number", [1, 14])
def test_a_message_fits_its_service_and_keeps_its_link(db, monkeypatch, url, most, text_of_payload, number):
    payloads = []

    def taken(self, request, **_):
        payloads.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response.raw = 200, io.BytesIO(b"{}")
        return response

    monkeypatch.setattr(requests.Session, "send", taken)
    Receiver.objects.create(name="chat", url=url)
    found = [
        Condition("run_blocked", str(n), f"Run {n} is blocked", "<a_b> & c. " * 600, "/runs/1/")
        for n in range(number)
    ]
    ledger.record(["run_blocked"], found, {it.full_key for it in found})
    assert sending.send_due()
    (text,) = map(text_of_payload, payloads)
    assert len(text) <= most
    assert ("/runs/1/" in text) if number == 1 else ("/alerts/" in text and "Run 13 is blocked" in text)


def test_a_receiver_that_is_switched_off_and_on_gets_what_was_waiting(hook, admin):
    hook.up = False
    holds("a")
    hook.up, address = True, f"/admin/analytics/receiver/{Receiver.objects.get().id}/change/"
    for active, sent in ({}, []), ({"active": "on"}, ["a is blocked"]):
        assert admin.post(address, {"name": "team", **active}).status_code == 302
        holds("a")
        assert titles(hook) == sent


def test_mail_reaches_a_real_smtp_server(db, settings):
    settings.TASKER_URL = "https://tasker.example.org"
    with mail_server() as server:
        Receiver.objects.create(name="mail", url=server.url)
        holds("účetnictví\r\nBcc: other@example.org")
    ((recipients, mail),) = server.taken
    assert (recipients, mail["Bcc"]) == (["team@example.org"], None)
    assert mail["Subject"] == "účetnictví Bcc: other@example.org is blocked"
    assert "It <b>failed</b>.\nhttps://tasker.example.org/runs/1/" in mail.get_body(
        ["plain"]
    ).get_content().replace("\r", "")
