"""A feed at 01:00, a run that it triggers, and reports at 03:00 that wait for that and are due at 04:00."""

from datetime import timedelta

from analytics.explaining.explanation import explain
from analytics.milestones.outlook import outlook
from analytics.models import Alert, Delivery
from monitor.documents.validation import validated
from monitor.lib.wording import plain
from monitor.store.read import load_run
from monitor.store.write import store
from tests.analytics.deliveries.days import on

DAYS = range(-6, 0)


def step(name, start, minutes, outcome="finished", **more):
    ended = {} if minutes is None else {"finished_at": start + timedelta(minutes=minutes), "outcome": outcome}
    return {
        "name": name,
        "retry_limit": 1,
        "attempts": [{"started_at": start, **ended}] if start else [],
        **more,
    }


def run(scenario, day, *tasks, **more):
    document = {
        "scenario": scenario,
        "key": str(day),
        "owners": [f"{scenario} team"],
        "tasks": list(tasks),
        **more,
    }
    return store([validated(document)])[0].id


def feed(day, minutes=30, outcome="finished"):
    tasks = step("extract", on(day, "01:00"), minutes, outcome), step("audit", on(day, "01:00"), 1)
    return run("feed", day, *tasks, planned_at=on(day, "01:00"))


def marts(day, start, minutes=40):
    trigger = {"scenario": "feed", "key": str(day), "task": "extract"}
    return run("marts", day, step("build", start, minutes), triggered_by=[trigger], run_type="triggered")


def report(day, name="report", waited=0.1, **more):
    target, start = {"scenario": "marts", "key": str(day), "task": "build"}, on(day, "03:00")
    wait = step("wait", start, waited, sensor=True, waits_for=[target], **more)
    is_done = waited is not None and not more
    send = step(
        "send", is_done and start + timedelta(minutes=waited), 20 if is_done else None, after=["wait"]
    )
    milestone = {"name": "Sent", "tasks": ["send"], "deadline": "04:00"}
    return run(name, day, wait, send, planned_at=start, schedule="0 3 * * *", milestones=[milestone])


def history(watch):
    watch.stop_at(on(0))
    for day in DAYS:
        feed(day, 30 + day / 3)
        marts(day, on(day, "01:31"), 40 - day / 3)
        report(day)
        report(day, "audit_pack")
    watch()


def today():
    return Delivery.objects.get(scenario__name="report", deadline=on(0, "04:00"))


def sent(receiver):
    return [
        (it.subject, it.kind) for it in Alert.objects.filter(notifications__receiver=receiver).order_by("id")
    ]


def ref(scenario, day, task=None):
    return {"scenario": scenario, "key": str(day)} | ({"task": task} if task else {})


def due(task, clock):
    return [{"name": "Done", "tasks": [task], "deadline": clock}]


def card(run_id):
    return outlook(load_run(run_id)).cards[0]


def said(run_id):
    return [plain(it) for it in explain(load_run(run_id)).diagnosis]


def parent(day, waited, took, **more):
    began = on(day, "01:00")
    wait = step("wait", began, waited, sensor=True, waits_for=[ref("feed", day, "extract")])
    links = {"triggers": [ref("child", day)], "waits_for": [ref("child", day)], **more} if waited else {}
    start = step("start", waited and began + timedelta(minutes=waited), took, after=["wait"], **links)
    if waited:
        run(
            "child",
            day,
            step("work", began + timedelta(minutes=waited + 0.1), took - 0.2),
            run_type="triggered",
        )
    return run("parent", day, wait, start, planned_at=began, milestones=due("start", "04:00"))
