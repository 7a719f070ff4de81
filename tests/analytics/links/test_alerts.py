"""Which alerts a linked estate must not hold back."""

from analytics.models import Alert, Receiver
from tests.analytics.deliveries.days import on
from tests.analytics.links.nightly import (
    DAYS,
    feed,
    history,
    marts,
    ref,
    report,
    run,
    sent,
    step,
)


def own_failure(outcome="error"):
    wait = step("wait", on(0, "03:00"), None, sensor=True, waits_for=[ref("marts", 0, "build")])
    own = step("own_query", on(0, "03:00"), 1, outcome)
    return run(
        "report",
        0,
        wait,
        own,
        step("send", None, None, after=["wait", "own_query"]),
        planned_at=on(0, "03:00"),
    )


def test_a_failure_of_its_own_is_sent_though_a_sensor_waits_in_vain(watch):
    history(watch)
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    watch.stop_at(on(0, "01:11"))
    feed(0, 10, "error")
    watch()
    watch.stop_at(on(0, "03:02"))
    own_failure()
    watch()
    watch(seconds=10)
    assert ("default:report", "run_blocked") in sent(everyone)


def test_a_failed_run_that_is_inside_itself_still_raises_its_alert(watch):
    watch.stop_at(on(0, "01:00"))
    watch()
    watch.stop_at(on(0, "01:11"))
    run("dbt", 0, step("build", on(0, "01:00"), 10, "error"), inside=ref("dbt", 0, "build"))
    assert "run_blocked" in watch()


def test_a_delivery_that_no_alert_has_listed_is_sent(watch):
    """One slow feed endangers a and b. Later it endangers b's second milestone."""

    def below(name, day):
        wait = step("wait", on(day, "03:00"), 0.1, sensor=True, waits_for=[ref("feed", day, "extract")])
        send = step("send", on(day, "03:01"), 20, after=["wait"])
        its = [{"name": "Sent", "tasks": ["send"], "deadline": "04:00"}]
        its += [{"name": "Regulator", "tasks": ["send"], "deadline": "04:35"}] * (name == "b")
        run(name, day, wait, send, planned_at=on(day, "03:00"), schedule="0 3 * * *", milestones=its)

    watch.stop_at(on(0))
    for day in DAYS:
        feed(day)
        below("a", day), below("b", day), below("c", day)
    watch()
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    for clock in "02:30", "02:55", "03:30", "03:55":
        watch.stop_at(on(0, clock))
        feed(0, None)
        watch(), watch(seconds=10)
    raised = Alert.objects.filter(kind="milestone_at_risk")
    assert raised.filter(title__contains="Regulator").exists()
    assert any("Regulator" in it.title + it.cause for it in raised.filter(notifications__receiver=everyone))


def test_the_all_clear_goes_only_to_those_who_had_the_warning(watch):
    history(watch)
    everyone = Receiver.objects.create(name="everyone", url="json://127.0.0.1")
    own = Receiver.objects.create(name="report", url="json://127.0.0.1", scenarios=["report"])
    watch.stop_at(on(0, "01:11"))
    feed(0, 10, "error")
    watch()
    watch.stop_at(on(0, "03:30"))
    again = step("extract", on(0, "01:20"), 30, retry_limit=2)
    again["attempts"][:0] = step("extract", on(0, "01:00"), 10, "error")["attempts"]
    run("feed", 0, again, planned_at=on(0, "01:00"))
    marts(0, on(0, "01:51")), report(0), report(0, "audit_pack")
    watch(), watch(seconds=10)
    assert [kind for _, kind in sent(own)] == ["milestone_at_risk", "milestone_recovered"]
    assert [kind for _, kind in sent(everyone) if kind != "health"] == ["run_blocked"]
