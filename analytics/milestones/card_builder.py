"""Works out what a milestone's card says. Nothing here imports Django."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from analytics.forecast.calibration import Calibration
from analytics.forecast.estimate import Forecast
from analytics.forecast.plan import needs_a_person
from analytics.links.needs import open_ties
from analytics.milestones.card import Card, TaskRef, is_overrun, margin_text, roughly
from analytics.milestones.linked_cards import add_upstream, name_blocker
from analytics.milestones.opinions import estimate_of
from analytics.milestones.progress import progress
from analytics.milestones.situation import Situation
from analytics.milestones.upstream import Upstream
from monitor.analysis.blockers import Obstruction
from monitor.analysis.path import path_end, walk_back
from monitor.analysis.precedence import Precedence
from monitor.analysis.prediction import Prediction, continued
from monitor.analysis.summary import Numbers
from monitor.documents.schema import MilestoneDocument
from monitor.documents.states import COMPLETED, MilestoneStatus
from monitor.lib.wording import count, duration, listing, plain

AT_RISK = 0.2
ABANDONED_RETRY, LONG_SILENCE = 900, 1800  # seconds
ENOUGH_FOR_A_BAND = 5
NOTABLE_PACE = 0.15
LATE_START = timedelta(minutes=1)


class CardBuilder:
    def __init__(
        self,
        situation: Situation,
        forecast: Forecast | None,
        upstream: Upstream | None = None,
        calibration: Callable[[str], Calibration] = lambda _: Calibration(),
        alerting_risk: float = AT_RISK,
    ) -> None:
        self.it, self.run, self.forecast, self.upstream = situation, situation.run, forecast, upstream
        self._calibration = calibration
        self._risk = min(alerting_risk, AT_RISK)  # no card is on track while its alert says that it may miss
        # From the simulated end of each card's last task to its estimate.
        self._moved: dict[float, float] = {}

    def prediction(self) -> Prediction | None:
        """Once the cards are made. Each task's times move with theirs, so that the two agree."""
        if not self.forecast:
            return None
        now, found = self.forecast.begins, self.forecast.prediction
        before, after = np.array(sorted({**self._moved, now: now}.items())).T
        shifts = np.maximum.accumulate(after) - before
        times = np.array(list(found.estimates.values())).reshape(-1, 2)
        moved = (times + np.interp(times, before, shifts)).round(6).tolist()
        return replace(found, estimates=dict(zip(found.estimates, map(tuple, moved), strict=True)))

    def cards(self) -> list[Card]:
        cards = [self._card(milestone) for milestone in self.it.milestones]
        if cards and (lacking := self.it.inapplicable):
            cards[0].notes.append(f"This run has none of the tasks of {plain(listing(lacking))}.")
        return cards

    def _card(self, milestone: MilestoneDocument) -> Card:
        it, targets = self.it, self.it.targets(milestone)
        card = Card(milestone["name"], reference_runs=len(it.past.timings))
        card.delivery_id, card.deadline = it.deliveries.get(card.name, (None, None))
        # With a deadline, a target that the run lacks is still owed.
        lacking = [name for name in milestone["tasks"] if card.deadline and not it.successes.tasks_of([name])]
        if not lacking and (finish := it.successes.of(targets if milestone["tasks"] else [])) is not None:
            self._look_back(card, finish if it.started else None)
            if skipped := [
                name
                for name in milestone["tasks"]
                if name in targets and self.run.tasks[name].state == "skipped"
            ]:
                card.notes.append(f"Its source skipped {plain(listing(skipped))}, which counts as done.")
        else:
            ahead = [name for name in targets if name not in it.done and it.successes.of([name]) is None]
            self._look_ahead(card, ahead, it.scope(ahead, only_open=True), lacking)
        if targets:
            self._add_progress(card, targets)
        if it.past.awakened and not card.estimated_finish:  # the reference is of another kind of day
            card.reference_finish = card.reference_progress = None
            card.fell_behind_at = card.fell_behind_during = None
            card.reference_curve, card.behind_mark = [], []
        if card.deadline is None:
            card.miss_probability = 0.0
        return card

    def _look_back(self, card: Card, finish: float | None) -> None:
        card.reached, card.status, card.text, card.miss_probability = True, "met", "Done", 0.0
        if finish is None:
            card.notes.append("The source gives no times for it.")
            return
        card.estimated_finish = card.earliest = card.latest = self.run.moment(finish)
        card.text = f"Reached after {duration(finish)}"
        if card.deadline:
            card.text = margin_text(spare := self.run.offset(card.deadline) - finish)
            if spare < 0:
                card.status, card.miss_probability = "missed", 1.0

    def _look_ahead(self, card: Card, targets: list[str], still_open: list[str], lacking: list[str]) -> None:
        run, overdue = self.run, card.deadline is not None and self.it.now > card.deadline
        stuck = [name for name in still_open if needs_a_person(run, run.tasks[name])]
        stuck = stuck or [name for name in still_open if self._retry_overdue(name) > ABANDONED_RETRY]
        awakened = {self.it.past.names[at] for at in self.it.past.awakened}.intersection(still_open)
        if stuck or not run.active or self.it.stale:
            card.blocker = self._ref(stuck[0]) if stuck else None
            card.status, card.text = self._stopped(card, overdue, len(stuck))
            if blocker := next((self.it.blockers[it] for it in stuck if it in self.it.blockers), None):
                name_blocker(card, blocker, overdue)
        elif lacking or not still_open:
            card.status, card.text = "waiting", "No estimate yet" if self.it.started else "Not started yet"
        elif self.forecast and not awakened and all(self._is_simulated(name) for name in still_open):
            self._add_estimate(
                card, self.forecast, [name for name in targets if name in self.forecast.number]
            )
            self._add_caveats(card, self.forecast, still_open)
            if self.upstream:
                last = max(
                    targets,
                    key=lambda it: (
                        self.forecast.prediction.typical.get(it, (0, 0))[1] if self.forecast else 0
                    ),
                )
                add_upstream(card, self.upstream, last)
        else:
            running = [name for name in still_open if run.tasks[name].state == "running"]
            card.blocker = self._ref((running or still_open)[0]) if self.it.started else None
            card.status = "on_track" if self.it.started and not card.deadline else "waiting"
            card.text = "No estimate yet" if self.it.started else "Not started yet"
            lacks = (
                "Most of its tasks are in no finished run"
                if card.reference_runs
                else "No finished run is like this one"
            )
            if awakened:
                titles = [run.tasks[it].title for it in sorted(awakened)]
                lacks = f"Every earlier run skipped {plain(listing(titles))}"
            card.notes.append(
                f"{lacks}, so its end cannot be estimated. It is late once the clock passes a deadline."
            )
        if lacking:
            card.notes.append(
                f"This run {'has yet to list' if run.active else 'lacks'} {plain(listing(lacking))}."
            )
        card.notes += self.it.chain.notes if self.it.chain else []
        is_simulated = self.upstream and not self.upstream.unknown and card.estimated_finish
        if (found := self._obstruction(still_open, bool(is_simulated))) and not found.needs_a_person:
            name = min(set(found.tasks) & set(still_open))
            left_out = "; the estimate leaves that wait out" if card.estimated_finish else ""
            if card.status == "on_track" and card.deadline and card.estimated_finish:
                spare, left_out = roughly((card.deadline - card.estimated_finish).total_seconds()), ""
                card.status, card.text = "waiting", f"It waits for other runs, with at most {spare} to spare"
                card.estimated_finish = card.earliest = card.latest = card.miss_probability = None
            card.notes.insert(0, f"{run.tasks[name].title} is waiting for {found.subject}{left_out}.")
        if overdue or card.status == "missed":
            card.miss_probability, card.latest_start = 1.0, None
            if card.status in ("waiting", "on_track", "at_risk"):
                card.status, card.text = "late", "Past its deadline"

    def _stopped(self, card: Card, overdue: bool, stuck: int) -> tuple[MilestoneStatus, str]:
        state = self.run.details["state"]
        gone: MilestoneStatus = "blocked" if card.deadline and not overdue else "missed"
        if state == "cancelled":
            return gone, "Its run was cancelled"
        if not self.run.active and (overdue or state == "finished"):
            return gone, "Its run ended without it"
        if card.blocker:
            what = {"held": "is held", "cancelled": "was cancelled"}.get(card.blocker.state, "failed")
            if found := self._obstruction([card.blocker.name]):
                what = f"is waiting for {found.subject}"
            elif not needs_a_person(self.run, self.run.tasks[card.blocker.name]):
                what += f", and its retry is {roughly(self._retry_overdue(card.blocker.name))} overdue"
            cause = f"{card.blocker.label} {what}" + (
                f" (and {count(stuck - 1, 'other task')})" if stuck > 1 else ""
            )
        else:
            cause = "its source has gone silent" if self.it.stale else "its run failed"
        return ("late", f"Past its deadline: {cause}") if overdue else ("blocked", f"Needs a person: {cause}")

    def _obstruction(self, names: list[str], but_linked: bool = False) -> Obstruction | None:
        """One that the simulator knows nothing of."""
        if but_linked and self.it.chain:
            names = list(set(names) - {it.task for it in self.it.chain.ties_into(self.it.chain.root)})
        return next((it for it in self.it.obstructions if it.outside and set(it.tasks) & set(names)), None)

    def _retry_overdue(self, name: str) -> float:
        """Negative while it backs off. With nothing else running, no limit can be what keeps it."""
        task, nodes = self.run.tasks[name], self.it.scheduling.graph.of_task.get(name)
        if task.state != "error" or not nodes:
            return 0
        overdue = self.run.duration - nodes[-1].end - task.details.get("backoff_seconds", 0)
        return min(overdue, 0) if self.it.dispatched or self._anything_runs else overdue

    @cached_property
    def _anything_runs(self) -> bool:
        return any(task.state == "running" for task in self.run.tasks.values())

    def _is_simulated(self, name: str) -> bool:
        return self.forecast is not None and name in self.forecast.number

    def _add_estimate(self, card: Card, forecast: Forecast, targets: list[str]) -> None:
        run, estimate = self.run, estimate_of(self.it, forecast, targets, self._calibration(card.name))
        if forecast.replayed is not None:
            self._moved[max(forecast.prediction.estimates[name][1] for name in targets)] = estimate.median
        card.earliest, card.latest = map(run.moment, estimate.band)
        card.estimated_finish = run.moment(estimate.median)
        card.status, card.text = "on_track", f"About {roughly(estimate.median - run.duration)} to go"
        if card.deadline:
            spare = run.offset(card.deadline) - estimate.median
            card.miss_probability = round(estimate.chance_after(run.offset(card.deadline)), 3)
            card.text = f"About {roughly(spare)} to spare"
            if spare < 0:
                card.status, card.text = "late", f"About {roughly(-spare)} late"
            elif card.miss_probability >= self._risk:
                card.status, card.text = "at_risk", f"Only about {roughly(spare)} to spare"
        if self.it.started:
            card.blocker = self._head_of_path(forecast, targets)
            return
        when = "as planned" if forecast.begins else "now"
        if self.it.chain and open_ties(self.it.chain, self.it.chain.root, ""):
            when = "when what it waits for has ended"
        card.status = "waiting" if card.status == "on_track" else card.status
        card.text = f"Not started. If it starts {when}: {card.text[0].lower()}{card.text[1:]}"
        if card.deadline and not (self.upstream and self.upstream.explained):
            card.latest_start = card.deadline - timedelta(seconds=estimate.median - forecast.begins)

    def _add_caveats(self, card: Card, forecast: Forecast, still_open: list[str]) -> None:
        past = self.it.past
        card.notes += self._oddities(still_open)[:2]
        if self.it.silent_for > LONG_SILENCE and self.it.started:
            card.notes.append(f"Its source has said nothing for {roughly(self.it.silent_for)}.")
        if abs(more := forecast.pace - 1) >= NOTABLE_PACE and self.it.started:
            word = "more" if more > 0 else "less"
            card.notes.append(f"Today its tasks take {abs(more):.0%} {word} time than usual.")
        if card.reference_runs < ENOUGH_FOR_A_BAND:
            runs = count(card.reference_runs, "earlier run")
            card.notes.append(f"It rests on only {runs}, so its range is partly assumed.")
        if new := sum(not past.known[past.column[name]] for name in still_open):
            card.notes.append(f"The time of {count(new, 'new task')} is a guess.")
        if not self.run.dependencies_known:
            card.notes.append(
                "Its dependencies are unknown, so the estimate follows each task's usual start."
            )

    def _oddities(self, still_open: list[str]) -> list[str]:
        past, found = self.it.past, []
        for name in still_open:
            task, typical = self.run.tasks[name], past.typical[past.column[name]]
            ran = float(self.it.today[past.column[name]]["work"]) if task.state == "running" else 0
            is_linked = self.upstream and name in self.upstream.explained
            if past.known[past.column[name]] and not is_linked and is_overrun(ran, typical):
                found.append(f"{task.title} has run for {roughly(ran)}, against a usual {roughly(typical)}.")
            if (overdue := self._retry_overdue(name)) < 0:
                found.append(f"{task.title} is tried again in {roughly(-overdue)}.")
        return found

    def _head_of_path(self, forecast: Forecast, targets: list[str]) -> TaskRef | None:
        if not self.run.dependencies_known:
            still_open = self.it.scope(targets, only_open=True)
            return self._ref(min(still_open, key=lambda name: forecast.prediction.typical[name][0]))
        last = max(targets, key=lambda name: (forecast.prediction.typical[name][1], name))
        end = path_end(self._future, last).node
        names = (step.task.name for step in walk_back(self._future, end)) if end else ()
        return next((self._ref(name) for name in names if self.run.tasks[name].state not in COMPLETED), None)

    @cached_property
    def _future(self) -> Precedence:
        assert self.forecast
        return Precedence(continued(self.run, self.forecast.prediction))

    def _add_progress(self, card: Card, targets: list[str]) -> None:
        it, run = self.it, self.run
        names = it.scope(targets)
        working = [name for name in names if not run.tasks[name].details.get("sensor")]
        scope = [it.past.column[name] for name in working or names]
        start = run.origin if it.started else it.planned_at
        usual = it.past.usual_finish([it.past.column[name] for name in targets]) or it.past.usual_finish(
            scope
        )
        if usual is not None and (it.started or run.active):
            card.reference_finish = start + timedelta(seconds=usual)
        now = (it.now - start).total_seconds()
        reached = (card.estimated_finish - start).total_seconds() if card.estimated_finish else None
        present = (
            reached if card.reached and reached is not None else run.duration if it.started else max(now, 0)
        )
        until = max(present, reached or 0, usual or 0, 0.001)
        found = progress(run, it.today, it.past, scope, present, until)
        card.actual_progress = 1.0 if card.reached else round(found.actual_now, 4)
        if found.reference is not None and found.reference_now is not None:
            card.reference_progress = round(
                1.0 if usual is not None and now >= usual else found.reference_now, 4
            )
            card.reference_curve = _points(found.times / until, found.reference)
        card.span = until
        card.actual_curve = _points(found.times / until, found.actual)
        if card.deadline and 0 <= (mark := (card.deadline - start).total_seconds() / until) <= 1:
            card.deadline_mark = round(mark, 3)
        if it.started and run.origin - it.planned_at >= max(LATE_START, timedelta(seconds=0.05 * until)):
            card.started_late = (run.origin - it.planned_at).total_seconds()
        if it.started and found.fell_behind:
            moment, name = found.fell_behind
            card.fell_behind_at = run.moment(moment)
            card.behind_mark = [card.actual_curve[int(np.searchsorted(found.times, moment))]]
            is_waiting = self.it.chain and any(
                it.task == name for it in self.it.chain.ties_into(self.it.chain.root)
            )
            card.fell_behind_during = self._ref(name) if name and not is_waiting else None

    def _ref(self, name: str) -> TaskRef:
        task = self.run.tasks[name]
        return TaskRef(self.it.task_ids.get(name), name, task.title.label, task.state)


def _points(x: Numbers, y: Numbers) -> list[tuple[float, float]]:
    return list(zip(np.round(x, 3).tolist(), np.round(y, 3).tolist(), strict=False))
