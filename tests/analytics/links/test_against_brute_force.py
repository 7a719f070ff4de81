"""Random linked runs, against the rules that made their times."""

from dataclasses import dataclass, field
from random import Random

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from analytics.explaining.explanation import explain
from analytics.whatif.answer import what_if
from analytics.whatif.parsing import Goal
from monitor.lib import cache
from monitor.models import Run
from monitor.store.read import load_run
from tests.builders import at, save, task

GAP = 2  # every delay is longer than the clocks may disagree by


@dataclass
class Job:
    run: "Estate"
    name: str
    parents: list
    work: float
    sensor: bool = False
    target: "Job | None" = None
    inner: "Estate | None" = None


@dataclass
class Estate:
    """A run, and through its links all above it."""

    name: str
    start: float  # by its schedule, or after its trigger or its container's start
    jobs: list = field(default_factory=list)
    triggers: list = field(default_factory=list)
    container: Job | None = None


def made_up(chance):
    runs, linkable = [], []

    def run(container=None):
        made = Estate(f"r{len(runs)}", chance.uniform(GAP, 60), container=container)
        runs.append(made)
        if linkable and not container and chance.random() < 0.5:
            made.triggers = chance.sample(linkable, min(len(linkable), chance.randint(1, 2)))
        for number in range(chance.randint(1, 4)):
            parents = [it for it in made.jobs if chance.random() < 0.5]
            made.jobs.append(job := Job(made, f"t{number}", parents, chance.uniform(GAP, 50)))
            if linkable and (luck := chance.random()) < 0.5:
                job.target, job.sensor = chance.choice(linkable), luck < 0.35
            elif len(runs) < 8 and chance.random() < 0.25:
                job.inner = run(job)
        return made

    for _ in range(chance.randint(2, 4)):
        last = run()
        linkable += [job for it in runs for job in it.jobs if job not in linkable]
    return runs, last


class Times:
    """`free` is a task whose work takes no time."""

    def __init__(self, free=None):
        self.free = free

    def of_run(self, run):
        if run.container:
            return self.start(run.container) + run.start
        return max(map(self.end, run.triggers), default=0) + run.start

    def ready(self, job):
        awaited = [job.target] if job.target and not job.sensor else []
        return max([self.of_run(job.run), *map(self.end, job.parents + awaited)])

    def start(self, job):
        return self.ready(job) + GAP

    def end(self, job):
        awaited = [job.target] if job.sensor else job.inner.jobs if job.inner else []
        return max([self.start(job), *map(self.end, awaited)]) + job.work * (job is not self.free)

    def path(self, job, from_its_start=False):
        """Backwards: each task with its work on the path."""
        awaited = [job.target] if job.sensor else job.inner.jobs if job.inner else []
        last = max(awaited, key=self.end, default=None)
        if not from_its_start and last and self.end(last) > self.start(job):
            return [(job, 0 if job.sensor else job.work), *self.path(last)]
        step, run = (job, job.inner.start if from_its_start else job.work), job.run
        before = job.parents + ([job.target] if job.target and not job.sensor else [])
        if (holder := max(before, key=self.end, default=None)) and self.end(holder) > self.of_run(run):
            return [step, *self.path(holder)]
        if run.container:
            return [step, *self.path(run.container, from_its_start=True)]
        return [step, *(self.path(max(run.triggers, key=self.end)) if run.triggers else [])]


Job.__eq__ = Estate.__eq__ = object.__eq__


def stored(runs, chance):
    times = Times()

    def reference(job):
        return {"scenario": job.run.name, "key": "1", "task": job.name}

    for run in chance.sample(runs, len(runs)):
        tasks = [
            task(it.name, (times.start(it), times.end(it)), after=" ".join(one.name for one in it.parents))
            | ({"waits_for": [reference(it.target)], "sensor": it.sensor} if it.target else {})
            for it in run.jobs
        ]
        links = {"triggered_by": list(map(reference, run.triggers))}
        links |= {"inside": reference(run.container)} if run.container else {}
        save(*tasks, scenario=run.name, started_at=at(times.of_run(run)), limit=100, **links)


@pytest.mark.django_db
@settings(max_examples=60)
@given(seed=st.integers(0, 10**6))
def test_the_path_its_gains_and_what_if_agree_with_brute_force(seed):
    chance, times = Random(seed), Times()
    runs, last = made_up(chance)
    cache.clear()
    with transaction.atomic():
        stored(runs, chance)
        row = Run.objects.select_related("scenario").get(scenario__name=last.name)
        explanation = explain(load_run(row.id))
        path, goal = explanation.full_path or explanation.path, max(last.jobs, key=times.end)
        expected = times.path(goal)[::-1]
        names = [job.name if job.run is last else f"{job.run.name}/{job.name}" for job, _ in expected]
        assert [it.step.task.name for it in path.links] == names
        assert [it.step.work for it in path.links] == pytest.approx([work for _, work in expected], abs=1e-4)
        assert path.length == pytest.approx(times.end(goal) - times.of_run(expected[0][0].run), abs=1e-4)
        assert path.wait + path.retry + path.work == pytest.approx(path.length)
        for link in path.links:
            assert sum(it.seconds for it in link.reasons) == pytest.approx(link.step.wait, abs=1e-4)
        for (job, _), name, link in zip(expected, names, path.links, strict=True):
            if not (job.sensor or job.inner):
                saved = times.end(goal) - max(map(Times(free=job).end, last.jobs))
                assert link.gain == pytest.approx(saved, abs=1e-4), name
                answer = what_if(row, lambda kind, name=name: [f"{name}=0"] * (kind == "scale"), Goal())
                assert answer.saves == pytest.approx(saved, abs=1e-3), name
        transaction.set_rollback(True)
