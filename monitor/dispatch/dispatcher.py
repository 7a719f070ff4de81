"""The leader's loop: record what has ended, ask what is ready, admit, start.

All of it goes through the connection that holds the leader's lock. Any error ends this object, and the next
one begins from the database, so nothing here needs undoing.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection
from datetime import datetime
from heapq import heappop, heappush

from django.conf import settings
from django.db import transaction
from django.forms.models import model_to_dict
from django.utils import timezone

from monitor.dispatch import active, capacities, schedules
from monitor.dispatch.executors import JOB, LocalExecutor, RemoteAttempts
from monitor.dispatch.jobs import job_of
from monitor.dispatch.queue import Queue, Running
from monitor.dispatch.running.job import Job
from monitor.dispatch.upstream import SENSOR, Upstream
from monitor.documents.states import ACTIVE_RUN_STATES, COMPLETED, End
from monitor.functions.context import execution_contexts
from monitor.lib.topics import Topic, publish
from monitor.models import AppliedScenario, Capacity, Execution, QueueWait
from monitor.store.progress import Progress, Start
from monitor.store.write import revise

BUSY_TICK, IDLE_TICK, SAFETY_NET = 0.25, 1, 60  # seconds
CLOSED_AT_ONCE = 200


class Dispatcher:
    def __init__(
        self, local: LocalExecutor, send: Callable[[str], None] | None, only: Collection[int] | None
    ) -> None:
        """With `only`, it starts the tasks of those runs and of what they wait for, and fires no schedule."""
        self._local, self._remote, self._by_worker = local, RemoteAttempts(send), bool(send)
        self._only = None if only is None else set(only)
        self._runs, self._queue, self._upstream = active.ActiveRuns(), Queue(), Upstream()
        self._backoffs: list[tuple[float, int, int]] = []  # when, and which task of which run
        self._changed_runs = active.dispatched_run_ids()
        self._changed_scenarios: set[int] = set()
        self._maybe_over: set[int] = set()
        self._cancelled: set[str] = set()
        self._queue_waits: list[dict[str, object]] | None = None
        self._next_tick: datetime | None = None
        self._tend_at, self._check_at = 0.0, time.monotonic() + SAFETY_NET
        self._reconfigure, self._must_admit = True, False
        self._adopt()

    def rest(self) -> float:
        """How long nothing is due."""
        if self._changed_runs or self._reconfigure or self._must_admit or self._maybe_over:
            return 0
        moments = [self._tend_at, *(it[0] for it in self._backoffs[:1]), *self._upstream.due_at()]
        to_tick = [(self._next_tick - timezone.now()).total_seconds()] if self._next_tick else []
        return max(min([*(it - time.monotonic() for it in moments), *to_tick]), 0)

    def step(self, topics: set[str]) -> None:
        self._changed_runs |= {int(topic) for topic in topics if topic.isdecimal()}
        tending = time.monotonic() >= self._tend_at
        if self._reconfigure or Topic.SETTINGS in topics:
            self._configure()
        if self._next_tick and self._next_tick <= timezone.now():
            self._next_tick = schedules.fire_due(timezone.now())
        ends = self._local.ends(thoroughly=tending) + (
            self._remote.ends() if tending or Topic.RESULTS in topics else []
        )
        self._round([end for end in ends if end.token in self._queue.running])
        self._close_runs()
        if tending:
            self._tend()

    def _adopt(self) -> None:
        executions = list(Execution.objects.all())
        runs = {run.id: run for run in self._runs.reload({it.run_id for it in executions})}
        for it in executions:
            job, run = JOB.validate_python(it.job), runs[it.run_id]
            run.running += 1
            self._queue.occupy(Running(it.token, run, it.task_id, job.variables["TASKER_TASK"]))
            if not self._local.adopt(it, job):
                self._remote.follow(job, unclaimed=not it.host)
        self._local.sweep()

    def _configure(self) -> None:
        capacities.of_installation()
        paused = AppliedScenario.objects.filter(paused=True).values_list("pk", flat=True)
        self._queue.configure(capacities.gates(Capacity.objects.all()), paused)
        for token in self._queue.running.keys() - set(Execution.objects.values_list("token", flat=True)):
            running = self._queue.free(token)  # its run was removed
            running.run.running -= 1
            self._remote.forget(token)
        self._local.sweep()
        self._changed_runs |= active.dispatched_run_ids() ^ self._runs.by_id.keys()
        self._changed_scenarios |= self._queue.scenario_ids()
        self._reload_changed(timezone.now())
        self._runs.drop_unused_plans()
        self._runs.record_limits()
        self._next_tick = schedules.fire_due(timezone.now()) if self._only is None else None
        self._reconfigure, self._must_admit = False, True

    def _round(self, ends: list[End]) -> None:
        due = []
        while self._backoffs and self._backoffs[0][0] <= time.monotonic():
            due.append(heappop(self._backoffs)[1:])
        if not (ends or due or self._changed_runs or self._must_admit or self._upstream.is_due()):
            return
        with transaction.atomic():
            progress = Progress()
            if ends:
                due += self._record(ends, progress)
            now = timezone.now()
            self._reload_changed(now)
            self._take(active.readiness_of_tasks(due), now, progress)
            self._release(now)
            active.check_earlier_dates(self._queue, self._changed_scenarios, now)
            self._changed_scenarios = set()
            jobs = self._start(progress, now)
            progress.finish()
            recorded_at = time.monotonic()
        for job in jobs:
            if time.monotonic() - recorded_at > settings.TASKER_LEASE_SECONDS / 2:
                raise TimeoutError("it was held up for so long that another may lead by now")
            self._remote.follow(job, unclaimed=True) if self._by_worker else self._local.launch(job.token)
        self._local.catch_up()
        for end in ends:
            self._local.forget(end.token)
            self._remote.forget(end.token)
            self._cancelled.discard(end.token)

    def _record(self, ends: list[End], progress: Progress) -> list[tuple[int, int]]:
        """Gives the tasks whose readiness may have changed, each with its run."""
        running = {end.token: self._queue.free(end.token) for end in ends}
        children: Counter[tuple[int, int]] = Counter()
        to_ask = []
        for it in running.values():
            it.run.running -= 1
            self._maybe_over.add(it.run.id)
            self._changed_scenarios.add(it.run.plan.scenario_id)
        for ended in progress.end(ends, [it.run.id for it in running.values()]):
            name, plan = running[ended.token].name, running[ended.token].run.plan
            if ended.state in COMPLETED:
                children.update(
                    (ended.run_id, plan.named_ids[child]) for child in plan.children.get(name, ())
                )
            else:
                to_ask.append((ended.run_id, ended.task_id))
        return to_ask + progress.release(children)

    def _reload_changed(self, now: datetime) -> None:
        """Runs that are new, or that an operator has acted on, are asked about whole."""
        if not self._changed_runs:
            return
        changed, self._changed_runs = self._changed_runs, set()
        active_runs, since = {run.id: run for run in self._runs.reload(changed)}, {}
        for run in [self._runs.by_id[it] for it in changed if it in self._runs.by_id]:
            for ready in list(run.ready.values()):
                since[ready.task_id] = ready.since
                self._queue.remove(ready)
            run.backing_off.clear()
            self._upstream.forget(run, now)
            if run.id not in active_runs and not run.running:
                self._runs.drop(run)
        for verdict in active.readiness_of_runs(active_runs):
            self._take([verdict], since.get(verdict.task_id, now))
        self._maybe_over |= active_runs.keys()
        self._changed_scenarios |= self._queue.scenario_ids()
        self._cancelled = set(Execution.objects.filter(cancelled=True).values_list("token", flat=True))
        self._tend_at = 0 if self._cancelled else self._tend_at

    def _take(
        self, verdicts: list[active.Verdict], since: datetime, progress: Progress | None = None
    ) -> None:
        for it in verdicts:
            run = self._runs.by_id.get(it.run_id)
            if run is None or it.task_id in run.ready:
                continue
            run.backing_off.discard(it.task_id)
            if it.ready:
                if self._only is not None and run.id not in self._only:
                    continue
                if it.name in run.plan.waits_for:
                    self._upstream.hold(run, it, since)
                else:
                    self._queue.add(run, it.task_id, it.name, it.tries, since)
                    self._changed_scenarios.add(run.plan.scenario_id)
            elif it.backoff_left is not None:
                run.backing_off.add(it.task_id)
                heappush(self._backoffs, (time.monotonic() + it.backoff_left + 0.002, run.id, it.task_id))
            elif progress:
                self._maybe_over.add(run.id)
                progress.block(
                    run.id, it.task_id, [run.plan.named_ids[name] for name in run.plan.descendants(it.name)]
                )

    def _release(self, now: datetime) -> None:
        for it in self._upstream.released(now):
            self._queue.add(it.run, it.verdict.task_id, it.verdict.name, it.verdict.tries, it.since)
            self._changed_scenarios.add(it.run.plan.scenario_id)
        if self._only is not None:
            self._changed_runs |= self._upstream.awaited_runs() - self._only
            self._only |= self._upstream.awaited_runs()

    def _start(self, progress: Progress, now: datetime) -> list[Job]:
        admitted, self._must_admit = self._queue.admit(now), False
        if not admitted:
            return []
        jobs = {ready.task_id: job_of(ready) for ready, _ in admitted}
        for job in () if self._by_worker else jobs.values():
            self._local.prepare(job)
        starts = [
            Start(
                it.run.id,
                it.task_id,
                jobs[it.task_id].token,
                jobs[it.task_id],
                it.run.plan.tasks[it.name].backoff_seconds,
                it.run.plan.tasks[it.name].retry_limit,
                waits or None,
            )
            for it, waits in admitted
        ]
        place = ("", "") if self._by_worker else (self._local.host, str(self._local.spool))
        started = progress.start(starts, now, self._by_worker, *place)
        for ready, _ in admitted:
            if ready.task_id in started:
                ready.run.running += 1
                self._queue.occupy(Running(jobs[ready.task_id].token, ready.run, ready.task_id, ready.name))
            else:
                self._local.forget(jobs[ready.task_id].token)
                self._changed_runs.add(ready.run.id)
        self._tend_at = min(self._tend_at, time.monotonic() + BUSY_TICK)
        return [job for task_id, job in jobs.items() if task_id in started]

    def _close_runs(self) -> None:
        runs = [self._runs.by_id.get(run_id) for run_id in self._maybe_over]
        idle = [
            run.id
            for run in runs
            if run and not (run.running or run.ready or run.backing_off or run.awaiting)
        ]
        self._maybe_over = set()
        contexts = execution_contexts(idle) if idle else []
        over = [it.run_id for it in contexts if it.is_blocked or it.execution_status == "all_complete"]
        if not over:
            return
        self._maybe_over = set(over[CLOSED_AT_ONCE:])
        for run_id, state in revise(over[:CLOSED_AT_ONCE]).items():
            if state not in ACTIVE_RUN_STATES:
                self._changed_scenarios.add(self._runs.by_id[run_id].plan.scenario_id)
                self._runs.drop(self._runs.by_id[run_id])
                self._must_admit = bool(self._queue.lanes)

    def _tend(self) -> None:
        self._local.tend(self._cancelled)
        queue_waits = self._queue.queue_waits()
        if (shown := list(map(model_to_dict, queue_waits))) != self._queue_waits:
            with transaction.atomic():
                QueueWait.objects.exclude(reason=SENSOR).delete()
                QueueWait.objects.bulk_create(queue_waits)
                publish(Topic.WAITS)
            self._queue_waits = shown
        self._upstream.publish()
        now = time.monotonic()
        if now >= self._check_at:
            self._reconfigure, self._check_at = True, now + SAFETY_NET
        is_busy = self._queue.running or self._queue.lanes or self._upstream.due_at()
        self._tend_at = now + (BUSY_TICK if is_busy else IDLE_TICK)
