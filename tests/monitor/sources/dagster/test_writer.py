"""Random events of random jobs: working out only the steps with news must give what the whole run gives."""

from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.sources.dagster import document
from monitor.sources.dagster.catalogue import Catalogue
from monitor.sources.dagster.causes import Cause
from monitor.sources.dagster.document import Surroundings, Writer
from monitor.sources.dagster.execution import Execution
from monitor.sources.dagster.replies import Event, Plan, Run
from tests.airflow import listening
from tests.monitor.sources.mirroring import follow
from tests.monitor.store.test_narrow import narrow_share
from tests.schedulers import Dagster

BEGAN = 1_800_000_000
NEWS = [
    *[("ExecutionStepStartEvent", ""), ("ExecutionStepSuccessEvent", "")] * 3,
    ("ExecutionStepFailureEvent", "broken"),
    ("ExecutionStepUpForRetryEvent", "again"),
    ("ExecutionStepSkippedEvent", ""),
    ("StepWorkerStartingEvent", ""),
    ("ExecutionStepOutputEvent", 'Yielded output "result" mapping key "x"'),
    ("ExecutionStepOutputEvent", 'Yielded output "result" mapping key "y"'),
    ("AssetCheckEvaluationEvent", "did not pass"),
    ("EngineEvent", "Executing steps in process"),
]


def random_plan(dice):
    names = [f"s{it}" + "[?]" * (it > 0 and dice.random() < 0.3) for it in range(dice.randint(1, 5))]
    return plan_of({it: [one for one in names[:at] if dice.random() < 0.5] for at, it in enumerate(names)})


def plan_of(parents):
    steps = [
        {"key": it, "inputs": [{"dependsOn": [{"key": one} for one in its]}]} for it, its in parents.items()
    ]
    return {"executionPlan": {"steps": steps}}


def random_event(dice, plan, second):
    steps = [it["key"].replace("?", dice.choice("xyz")) for it in plan["executionPlan"]["steps"]]
    step = dice.choice([*steps * 8, "unplanned", None])
    return event(step, second, *dice.choice(NEWS))


def event(step, second, kind, message=""):
    return {"__typename": kind, "stepKey": step, "timestamp": 1000 * (BEGAN + second), "message": message}


def execution(plan, number=0):
    since = BEGAN + number
    run = Run(id=f"r{number}", jobName="job", status="STARTED", creationTime=since, startTime=since)
    return Execution(run, Plan.model_validate(plan))


def around(usual=()):
    return Surroundings("job", "", Catalogue(SimpleNamespace()), Cause(), usual, lambda *_: None)


@settings(max_examples=400)
@given(st.randoms(use_true_random=True))
def test_the_document_after_each_poll_is_that_of_a_fresh_start(dice):
    plan, kept = random_plan(dice), Writer()
    family, surroundings = [execution(plan)], around([f"s{it}[{key}]" for it in (1, 2) for key in "xz"])
    for second in range(30):
        last = family[-1]
        if last.run.ended_at:
            family.append(execution(plan, len(family)))
        elif dice.random() < 0.05:
            last.run = last.run.model_copy(update={"status": dice.choice(["FAILURE", "CANCELED", "SUCCESS"])})
        else:
            last.take(
                Event.model_validate(random_event(dice, plan, second)) for _ in range(dice.randint(0, 2))
            )
        assert kept.document(family, surroundings) == Writer().document(family, surroundings)


def test_one_steps_news_leaves_the_other_steps_and_the_last_document_alone():
    family, writer, surroundings = (
        [execution(plan_of({f"s{it}": [] for it in range(100)}))],
        Writer(),
        around(),
    )
    before = writer.document(family, surroundings)
    family[0].take([Event.model_validate(event("s0", 1, "ExecutionStepStartEvent"))])
    with patch.object(document, "progress_of", wraps=document.progress_of) as worked_out:
        after = writer.document(family, surroundings)
    states = [it["tasks"][0]["state"] for it in (before, after)]
    assert (worked_out.call_count, states) == (1, ["waiting", "running"])


@pytest.mark.slow
@pytest.mark.django_db
@settings(max_examples=8)
@given(st.randoms(use_true_random=True))
def test_the_rows_after_each_poll_are_those_of_whole_writes(dice):
    dagster, plan = Dagster(), random_plan(dice)
    run = next(it for it in dagster.data["runs"] if it["jobName"] == "hog")
    run |= {"creationTime": BEGAN, "startTime": BEGAN, "endTime": None, "allPools": []}
    events = [random_event(dice, plan, second) for second in range(15)]
    dagster.data["runs"] = [run]
    dagster.data["answers"] |= {
        f"Plan {run['id']}": {"runOrError": plan},
        f"Events {run['id']}": {"logsForRun": {"events": events}},
    }
    moments = [datetime.fromtimestamp(BEGAN + it, UTC) for it in range(15)]
    with listening(dagster):
        assert narrow_share(lambda: (None for _ in follow("dagster", dagster, moments))) > 0
