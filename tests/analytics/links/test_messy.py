"""Messy linked runs, with cycles, gaps and failures, through every answer."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest

from analytics.advice.advise import advise
from analytics.compare.comparing import compare
from analytics.explaining.explanation import explain
from analytics.forecast.unqueued import simulate_each
from analytics.links.needs import open_ties
from analytics.milestones.loading import load_situation
from analytics.milestones.upstream import forecast_of
from analytics.whatif.answer import what_if
from analytics.whatif.parsing import Goal
from monitor.documents.states import COMPLETED
from monitor.documents.validation import validated
from monitor.lib.refusals import Refusal
from monitor.models import Run, Task
from monitor.store.read import load_run
from monitor.store.write import store
from tests.analytics.deliveries.days import on
from tests.builders import signed_in

pytestmark = pytest.mark.slow
SKEW = 6


def design(chance):
    """Scenarios with their tasks and links. Most links lead to an earlier scenario."""
    names = [f"s{it}" for it in range(chance.randint(2, 4))]
    shapes = {}
    for name in names:
        own = ["a", "m[0]", "m[1]", "b"] if chance.random() < 0.25 else list("abc")[: chance.randint(1, 3)]
        tasks = [
            {"name": it, "after": [p for p in own[:at] if chance.random() < 0.6]} for at, it in enumerate(own)
        ]
        shapes[name] = {"tasks": tasks, "dependencies_known": chance.random() > 0.1}

    def reference(name, needs_a_task=False):
        tasks = [it["name"].partition("[")[0] for it in shapes[name]["tasks"]]
        task = chance.choice(tasks * 4 + ["gone"] + [""] * 3 * (not needs_a_task))
        return {"scenario": name, "by": chance.choice(["key"] * 4 + ["date", ""])} | (
            {"task": task} if task else {}
        )

    for at, name in list(enumerate(names))[1:]:
        for _ in range(chance.randint(1, 3)):
            other = chance.choice(names if chance.random() < 0.15 else names[:at])
            shape, task = shapes[name], chance.choice(shapes[name]["tasks"])
            kind = chance.choice(
                ["sensor", "sensor", "wait", "trigger", "inside", "start and wait", "starts"]
            )
            if kind in ("sensor", "wait"):
                task.setdefault("waits_for", []).append(reference(other))
                task["sensor"] = kind == "sensor"
            elif kind == "trigger":
                shape.setdefault("triggered_by", []).append(reference(other))
            elif kind == "inside":
                shapes[other]["inside"] = reference(name, True)
            else:
                for field in ["triggers", "waits_for"][: 1 + (kind != "starts")]:
                    task.setdefault(field, []).append({"scenario": other, "by": "key"})
    return shapes


def document(chance, name, shape, day, mess, now):
    def dated(reference):
        which = {"key": {"key": str(day)}, "date": {"date": str(on(day).date())}, "": {}}[reference["by"]]
        return {key: it for key, it in reference.items() if key != "by"} | which

    def moment(seconds):
        return on(day, "01:00") + timedelta(seconds=seconds)

    planned = 100 * int(name[1:])
    begins, ends, tasks = planned + chance.choice([0, 1, 3, 150]), {}, []
    for it in shape["tasks"]:
        task = it | {key: list(map(dated, it[key])) for key in ("waits_for", "triggers") if key in it}
        tasks.append(task := task | {"attempts": [], "retry_limit": 2})
        if any(parent not in ends for parent in it["after"]):
            continue
        start = max([begins, *(ends[parent] for parent in it["after"])]) + chance.choice([0, 1, 5, -1])
        odd = chance.choice(["retry", "fail", "skipped", "timeless", "resolved", "held"]) * (
            chance.random() < mess
        )
        if moment(start) > now:
            continue
        if odd in ("skipped", "timeless", "held"):
            task["state"] = "finished" if odd == "timeless" else odd
            ends |= {} if odd == "held" else {it["name"]: start}
            continue
        for outcome in {
            "retry": ["error", "finished"],
            "fail": ["error", "timeout"],
            "resolved": ["error"],
        }.get(odd, ["finished"]):
            end = start + chance.choice([0, 60, 100, 200] if day else [0, 10, 60, 100, 200, 300])
            if moment(end) > now:
                task["attempts"].append({"started_at": moment(start)})
                break
            task["attempts"].append(
                {"started_at": moment(start), "finished_at": moment(end), "outcome": outcome}
            )
            start = end
        else:
            if odd == "resolved":
                task |= {"state": "resolved", "resolved_at": moment(end)}
            ends |= {} if odd == "fail" else {it["name"]: end}
    found = shape | {"scenario": name, "key": str(day), "tasks": tasks * (chance.random() > mess / 5)}
    found |= {"planned_at": moment(planned), "schedule": f"{planned // 60} 1 * * *"}
    found["milestones"] = [
        {"name": "Done", "tasks": [shape["tasks"][-1]["name"]], "deadline": "01:15"}
    ] * bool(found["tasks"])
    found |= {"triggered_by": list(map(dated, shape["triggered_by"]))} if "triggered_by" in shape else {}
    return found | ({"inside": dated(shape["inside"])} if "inside" in shape else {})


def check_path(run_id, **asked):
    if path := explain(load_run(run_id), **asked).full_path:
        for it in path.links:
            assert min(it.step.wait, it.step.retry, it.step.work) > -1e-6, "a negative part"
            assert sum(r.seconds for r in it.reasons) == pytest.approx(it.step.wait, abs=1e-3), "reasons"
        parts = sum(it.step.wait + it.step.retry + it.step.work for it in path.links)
        assert parts == pytest.approx(path.length, abs=1e-3), "the parts of the path"


def check_forecast(run_id):
    situation = load_situation(load_run(run_id))
    found, upstream = forecast_of(situation, simulate_each)
    if not (found and upstream) or any(it.below != "" and it.above == "" for it in upstream.chain.ties):
        return
    chain = upstream.chain
    for name, (_, end) in found.prediction.typical.items():
        for tie in open_ties(chain, chain.root, name) if name in chain.root.run.tasks else ():
            member, its = chain.members[tie.above], found.prediction.linked.get(tie.above)
            for target in member.awaited(tie.above_task) if its else ():
                if target in its.typical and member.run.tasks[target].state not in COMPLETED:
                    awaited = chain.root.run.offset(its.origin) + its.typical[target][1]
                    assert end >= awaited - SKEW, (
                        f"{name} ends before {tie}; unknown: {len(upstream.unknown)}"
                    )


def check_what_if(row):
    chain = explain(load_run(row.id)).chain
    for member in list(chain.members.values())[:3] if chain else ():
        for name in list(member.run.tasks)[:1]:
            given = {"scale": [f"{member.full_name(name)}=0.5"]}
            answer = what_if(row, lambda kind, given=given: given.get(kind, []), Goal())
            assert answer.full_paths is not None
            assert answer.saves > -SKEW, f"halving a task costs {-answer.saves}"
            assert abs(answer.replayed - answer.actual) < 2 * SKEW, (
                f"replay {answer.replayed} of {answer.actual}"
            )


def check_compare(row):
    found = compare(row, None, Goal())
    assert sum(it.seconds for it in found.causes) == pytest.approx(found.difference, abs=1e-3), "compare"


@pytest.mark.parametrize("seed", range(6))
def test_messy_linked_runs(seed, watch, caplog):
    chance = random.Random(seed)
    shapes, now = (
        design(chance),
        on(0, "01:00") + timedelta(seconds=chance.choice([50, 150, 250, 350, 500, 3000])),
    )
    watch.stop_at(now)
    viewer = signed_in("viewer")
    documents = [
        document(chance, name, shape, day, 0.25 if day == 0 else 0.03, now)
        for day in range(-chance.choice([0, 3, 3, 3]), 1)
        for name, shape in shapes.items()
        if day or chance.random() < 0.85
    ]
    store([validated(it) for it in documents])
    watch()
    for row in Run.objects.filter(key="0").select_related("scenario"):
        then = (on(0, "01:00") + (now - on(0, "01:00")) * chance.random()).isoformat()
        task = Task.objects.filter(run=row).select_related("named_task").order_by("id").last()
        for asked in {}, {"at": then}, {"task": task and task.named_task.name}:
            with suppress(Refusal):
                check_path(row.id, **asked)
        pages = [f"/runs/{row.id}/", f"/runs/{row.id}/?at={then[:19]}Z", f"/api/v1/runs/{row.id}/explain/"]
        for page in pages + ([task.get_absolute_url()] if task else []):
            assert viewer.get(page).status_code in (200, 400)
        check_forecast(row.id)
        advise(row, Goal())
        for check in check_what_if, check_compare:
            with suppress(Refusal):
                check(row)
    watch(minutes=30)
    assert [it.getMessage() for it in caplog.records if it.exc_info] == []
