"""Short ways to apply scenarios and to look at their runs."""

import datetime as dt
import json

from monitor.dispatch.files.applying import apply_files
from monitor.dispatch.starting import start_runs
from monitor.models import Attempt, Output, Run, Scenario, Task

DAY = dt.date(2026, 3, 14)


def step(name, shell="true", **more):
    return {"name": name, **({} if more.keys() & {"sql", "python"} else {"shell": shell}), **more}


def applied(folder, *tasks, scenario="nightly", **more):
    path = folder / f"{scenario}.yaml"
    path.write_text(json.dumps({"scenario": scenario, "tasks": tasks, **more}))
    apply_files([path], "tester")
    return Scenario.objects.get(name=scenario)


def started(scenario, day=0, **more):
    (receipt,) = start_runs(scenario, "tester", DAY + dt.timedelta(days=day), **more)
    return Run.objects.get(id=receipt.id)


def task_of(run, name):
    return Task.objects.select_related("run", "named_task").get(run=run, named_task__name=name)


def states(run):
    return dict(Task.objects.filter(run=run).values_list("named_task__name", "state"))


def attempts(run, name):
    return list(Attempt.objects.filter(task__run=run, task__named_task__name=name).order_by("number"))


def outcomes(run, name):
    return [attempt.outcome for attempt in attempts(run, name)]


def output(run, name):
    last = [it.id for it in attempts(run, name)[-1:]]
    return "".join(Output.objects.filter(attempt_id__in=last).values_list("text", flat=True))
