"""Each saving as an action with its evidence, and what will not help."""

from collections.abc import Iterator
from functools import cached_property

from analytics.advice.candidates import HALF, Candidates
from analytics.advice.report import Lever
from analytics.advice.search import AS_GOOD, WORTH_SAYING, Findings, Saving
from analytics.whatif.answer import unseen
from analytics.whatif.changes import Change
from analytics.whatif.loading import Replay
from analytics.whatif.model import gate_of
from monitor.analysis.limits import WHOLE, Limit
from monitor.analysis.relatives import with_ancestors
from monitor.analysis.spans import total
from monitor.lib.wording import Sentence, count, duration, excerpt, listing

Said = tuple[Lever, Sentence, Sentence]  # with the action, and its evidence
NEEDS_NEARLY_ALL = 0.9


class Wording:
    def __init__(
        self, replay: Replay, candidates: Candidates, findings: Findings, goal: frozenset[str]
    ) -> None:
        self.replay, self.candidates, self.findings, self.goal = replay, candidates, findings, goal
        self.run, self.model = replay.scheduling.run, replay.model
        self.steps = {link.step.task.name: link for link in candidates.path.links}

    def of(self, saving: Saving) -> Said:
        change = saving.change
        if saving.along:
            lever, _, evidence = self._limit(change)
            raised = [self._from_to(it) for it in (change, *saving.along)]
            return (
                lever,
                ["Raise ", *listing(raised, 9)],
                [*evidence, " Raising only one gains less, because tasks then wait for the other."],
            )
        makers = {
            "limit": self._limit,
            "load": self._limit,
            "priority": self._priority,
            "weight": self._weight,
            "exclusive": self._exclusive,
            "scale": self._speed_up,
            "split": self._split,
            "tries": self._retry,
        }
        return makers[change.kind](change)

    def no_help(self) -> list[Sentence]:
        return [*self._limits_in_vain(), *self._priority_in_vain(), *self._tuning_in_vain()]

    def is_giving_up(self, change: Change) -> bool:
        """It takes away the retries of a task that has failed them all, and never recovers."""
        if change.kind != "tries":
            return False
        history, name = self.replay.history, change.subject
        rows = [it.run for it in history.failures.get(name, [])]
        recovered = history.timings["succeeded"][rows, history.names.index(name)]
        return self.run.tasks[name].state == "error" and not recovered.any()

    def _limit_of(self, change: Change) -> Limit:
        return next(
            it for it in (*self.findings.ladders, *self.candidates.waited) if gate_of(it) == change.gate
        )

    def _from_to(self, change: Change) -> str:
        limit = self._limit_of(change)
        return f"{limit.called(limit.lever)} from {limit.value:g} to {change.value:g}"

    def _limit(self, change: Change) -> Said:
        limit, value = self._limit_of(change), change.value or 0
        if value < limit.value:
            is_set = limit in self.candidates.waited
            action = f"Lower {self._from_to(change)}" if is_set else f"Set a limit of {value:g}"
            return limit.lever, [action], [self._overload()]
        waited = self.candidates.waited.get(limit, 0)
        peak = max(self.replay.scheduling.waiting(limit.part).peak, 1)
        evidence = f"Ready tasks waited for it for {duration(waited)}, up to {peak:,.0f} at once."
        if limit.inferred:
            evidence += " The limit is inferred, from the most that ran at once."
        most = min(value, len(limit.tasks))
        if limit.part == WHOLE and limit.lever == "limit" and most > round(self.replay.most_seen):
            evidence += f" {unseen(self.replay, most)}"
        return limit.lever, [f"Raise {self._from_to(change)}"], [evidence]

    def _overload(self) -> str:
        load = self.replay.history.load
        top, best = load.levels[-1], load.best or load.levels[0]
        best = load.levels[0] if best is top else best
        return (
            f"In this scenario's history, the same tasks take {top.slowdown / best.slowdown:.1f} times as"
            f" long at {top.concurrency:.0f} at a time as at {best.concurrency:.0f}."
        )

    def _priority(self, change: Change) -> Said:
        task = self.run.tasks[change.subject]
        waited = total(self.replay.scheduling.kept_waiting.get(task.name, ()))
        evidence = f"It was ready, and waited {duration(waited)} while other tasks went first."
        if not waited:
            evidence = "What it needs then goes first too, and waited behind other tasks."
        return "priority", ["Give ", task.title, f" priority {change.value or 0:.0f}"], [evidence]

    def _weight(self, change: Change) -> Said:
        task, value = self.run.tasks[change.subject], change.value or 0
        action: Sentence = [f"{'Lower' if value < task.weight else 'Raise'} the weight of ", task.title]
        lighter = f"It kept others out for {self._work(task.name)}. This assumes that it can bear company."
        return (
            "weight",
            [*action, f" from {task.weight:g} to {value:g}"],
            [lighter if value < task.weight else self._overload()],
        )

    def _exclusive(self, change: Change) -> Said:
        clash = next(it for it in self.model.clashes if (it.task, it.other) == (change.subject, change.other))
        one, other = self.run.tasks[clash.task].title, self.run.tasks[clash.other].title
        evidence = (
            f" {'failed' if clash.kind == 'fails' else 'crawled'} {clash.together[0]} of the"
            f" {clash.together[1]} times that they overlapped, and {clash.alone[0]} of the"
            f" {clash.alone[1]} times that they did not"
        )
        detail = (
            self._last_words(clash.task)
            if clash.kind == "fails"
            else f": {duration(clash.beside)} against {duration(clash.apart)}."
        )
        return "exclusive", ["Make ", one, " and ", other, " exclusive"], [one, evidence + detail]

    def _speed_up(self, change: Change) -> Said:
        task = self.run.tasks[change.subject]
        if task.details.get("sensor"):
            return (
                "speed_up",
                ["Halve the wait of the sensor ", task.title],
                ["What it watches has to come sooner."],
            )
        earlier = "failed" if all(it.failed for it in task.attempts[:-1]) else "earlier"
        retried = f" Its {earlier} tries are halved too." * (len(task.attempts) > 1)
        return "speed_up", ["Make ", task.title, " twice as fast"], [self._place(task.name) + retried]

    def _split(self, change: Change) -> Said:
        evidence = f"{self._place(change.subject)} There is room for two equal parts side by side."
        return "split", ["Split ", self.run.tasks[change.subject].title, " in two"], [evidence]

    def _retry(self, change: Change) -> Said:
        task, history = self.run.tasks[change.subject], self.replay.history
        failures = history.failures.get(task.name, [])
        if self.is_giving_up(change):
            evidence = f"It failed all {len(task.attempts)} tries, and no retry of it has succeeded lately"
            return "retry", ["Stop retrying ", task.title], [evidence + self._last_words(task.name)]
        evidence = f"Its first try failed in {len(failures)} of {count(len(history.runs), 'run')}"
        return (
            "retry",
            ["Get ", task.title, " through at its first try"],
            [evidence + self._last_words(task.name)],
        )

    def _place(self, name: str) -> str:
        if name in self.steps:
            return f"It is on the critical path, and works for {self._work(name)}."
        return f"It is off the critical path, but takes up a slot for {self._work(name)}."

    def _work(self, name: str) -> str:
        return duration(self.candidates.work[name] / 1000)

    def _last_words(self, name: str) -> str:
        failures = self.replay.history.failures.get(name)
        message = excerpt(failures[-1].message) if failures else ""
        return f". It said: “{message}”" if message else "."

    def _limits_in_vain(self) -> Iterator[Sentence]:
        tried, finish = self.findings.tried, self.findings.finish
        # A wait may be on record for a limit that cannot be replayed.
        on_record = any(it["reason"] == "limit" for it in self.replay.scheduling.recorded)
        if not any(self.candidates.waited.values()) and (self.replay.model.now or not on_record):
            yield ["More capacity gains nothing: no ready task waited for a limit."]
        together = {one.gate for it in self.findings.savings if it.along for one in (it.change, *it.along)}
        for limit, values in self.findings.ladders.items():
            if gate_of(limit) in together:
                continue
            higher = [it for it in values if (it.value or 0) > limit.value]
            name = _any(limit)
            best = max(map(tried.__getitem__, higher), default=0)
            enough = next((it for it in higher if tried[it] >= best - AS_GOOD * finish), None)
            if higher and best < WORTH_SAYING * finish:
                worse = tried[higher[0]] < -WORTH_SAYING * finish
                longer = (
                    f", and one of {higher[0].value:g} costs {duration(-tried[higher[0]])}" if worse else ""
                )
                yield [f"{name} above {limit.value:g} gains next to nothing{longer}."]
            elif enough and enough is not higher[-1]:
                yield [f"{name} above {enough.value:g} gains next to nothing more."]

    def _priority_in_vain(self) -> Iterator[Sentence]:
        if not any(self.candidates.waited.values()) or any(
            it.change.kind == "priority" for it in self.findings.savings
        ):
            return
        if self.model.traits.order == "first_ready":
            yield [f"{self.model.traits.name} has no priorities: it starts what was ready first."]
        elif self.goal and self._needed_share >= NEEDS_NEARLY_ALL:
            yield [f"Priority cannot help: it needs {self._needed_share:.0%} of the run's work first."]
        else:
            yield ["A higher priority for any of the tasks that waited longest gains next to nothing."]

    def _tuning_in_vain(self) -> Iterator[Sentence]:
        for name, _ in self.candidates.work.most_common(1):
            saved = self.findings.tried.get(Change("scale", name, HALF))
            if saved is not None and saved < WORTH_SAYING * self.findings.finish / 2:
                yield [
                    "Speeding up ",
                    self.run.tasks[name].title,
                    ", the longest task, gains next to nothing.",
                ]

    @cached_property
    def _needed_share(self) -> float:
        needed, work = with_ancestors(self.run.parents, self.goal), self.candidates.work
        return sum(work[name] for name in needed) / max(work.total(), 1)


def _any(limit: Limit) -> str:
    if limit.scope == "installation":
        return f"An installation {limit.lever}"
    return f"A {limit.lever}" + (f" on {limit.scope} {limit.name}" if limit.name else "")
