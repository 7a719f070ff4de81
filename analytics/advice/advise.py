"""Works out the advice for one run and goal."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from heapq import nlargest
from statistics import fmean
from typing import cast

from analytics.advice.candidates import Candidates
from analytics.advice.edits import Places
from analytics.advice.report import Advice, Lever, Report, Setting
from analytics.advice.search import Saving, Try, finishes, search
from analytics.advice.wording import Wording
from analytics.links.chain import Member
from analytics.whatif.answer import caveats, full_path_to, is_reached, path_to
from analytics.whatif.changes import INSTALLATION, Change
from analytics.whatif.loading import Replay, cached_replay, load_replay, replay_of
from analytics.whatif.model import Model
from analytics.whatif.parsing import Goal, query_of
from analytics.whatif.replay import as_it_was
from monitor.analysis.critical import CriticalPath, critical_path
from monitor.lib.refusals import Refusal
from monitor.lib.wording import Sentence, listing
from monitor.models import Run
from monitor.store.read import load_runs

EARLIER_RUNS, MOST_EARLIER_TASKS = 4, 10_000
BUDGET, FEWEST, MOST = 30_000, 2, 12  # the tasks that each lever is tried on, times the run's size
ROUGH = 0.25  # a replay that is further off than this
PIECES_AT_ONCE, MOST_LINKED_RUNS = 30_000, 5

Progress = Callable[[float], None]


def advise(row: Run, goal: Goal, attempt: Try = finishes, progress: Progress = lambda share: None) -> Report:
    try:
        return _advise(cached_replay(row), goal, _Counted(attempt, progress))
    except Refusal as refusal:
        return Report(refusal=str(refusal))


def _advise(replay: Replay, goal: Goal, counted: "_Counted") -> Report:
    path = path_to(replay.scheduling, goal)
    if not is_reached(replay.scheduling, goal) or not isinstance(path, CriticalPath):
        raise Refusal(
            f"a failure or a person kept this run from {goal.name or 'its end'}, and tuning cannot fix that"
        )
    report = _of_one_run(replay, path, goal, _earlier(replay, goal), counted)
    advice = report.advice
    for member, last in _worth_tuning(replay, goal):
        if isinstance(own_path := critical_path(member.scheduling, last), CriticalPath):
            advice += _of_one_run(replay_of(member, replay), own_path, goal, [], counted, member).advice
    advice.sort(key=lambda it: (-it.worth, not it.is_a_setting))
    return replace(report, advice=advice, failure=_failure(replay) if not goal.tasks else [])


def _failure(replay: Replay) -> Sentence:
    run = replay.scheduling.run
    failed = [it.title for it in run.tasks.values() if it.state == "error"]
    if replay.stored.row.state == "cancelled":
        return ["This run was cancelled, so any saving is only of the part that ran."]
    if replay.stored.row.state != "error" or not failed:
        return []
    waiting = [it.title for it in run.tasks.values() if it.state == "waiting"]
    held_up = [", which holds up ", *listing(waiting)] if waiting else []
    return [*listing(failed), " failed", *held_up, ". Fix that first: any saving is of the part that ran."]


def _worth_tuning(replay: Replay, goal: Goal) -> list[tuple[Member, str]]:
    """The linked runs that take the most of the full path, each with its last task on it."""
    path = replay.chain and full_path_to(replay.chain, goal)
    seconds, last = defaultdict[Member, float](float), {}
    for member, link in zip(path.members, path.links, strict=True) if path else ():
        if member.name and member.run.dependencies_known:
            seconds[member] += link.step.end - link.step.ready
            last[member] = link.step.counted.task.name
    return [(it, last[it]) for it in nlargest(MOST_LINKED_RUNS, seconds, key=seconds.__getitem__)]


def _of_one_run(
    replay: Replay,
    path: CriticalPath,
    goal: Goal,
    earlier: list[Model],
    counted: "_Counted",
    member: Member | None = None,
) -> Report:
    """`member` is the linked run that `replay` is of."""
    model = replay.model
    candidates = Candidates(replay.scheduling, model, path, min(max(BUDGET // model.size, FEWEST), MOST))
    findings = search(candidates, earlier, goal.tasks, counted.attempt, counted.expect)
    wording = Wording(replay, candidates, findings, frozenset() if member else goal.tasks)
    places = Places(replay.stored.row, model)
    advice = [
        _advice(it, wording, places, goal, member)
        for it in findings.savings
        # Failing sooner is no saving.
        if not (wording.is_giving_up(it.change) and replay.stored.row.state == "error")
    ]
    error = findings.finish / (as_it_was(model).finish(goal.tasks) or 1) - 1
    is_rough = (abs(error) > ROUGH and not (model.now and model.company)) or bool(
        model.left_out and model.outside
    )
    return Report(advice, wording.no_help(), caveats(replay, error), 1 + len(earlier), is_rough=is_rough)


def _advice(saving: Saving, wording: Wording, places: Places, goal: Goal, member: Member | None) -> Advice:
    changes = [saving.change, *saving.along]
    lever, action, evidence = wording.of(saving)
    is_a_setting = lever not in ("speed_up", "split", "retry") or wording.is_giving_up(saving.change)
    settings, needed = [], list(changes)
    wanted = max((it.value or 0 for it in changes if it.kind == "limit"), default=0)
    if all(it.subject != INSTALLATION for it in changes) and (lowered := places.installation_below(wanted)):
        needed.append(Change("limit", INSTALLATION, wanted))
        action = [*action, f", and the installation's limit, which is {lowered} now, to {wanted:g}"]
    if all(map(places.is_done, needed)):
        action = [f"Already done: {str(action[0])[0].lower()}{str(action[0])[1:]}", *action[1:]]
    for change in needed:
        edit, remark = places.of(change, is_a_setting)
        edit = None if places.is_done(change) else edit
        evidence += [f" {remark}"] * bool(remark and change in changes)
        subject = member.full_name(change.subject or "run") if member else change.subject or "run"
        its_lever = cast(Lever, change.kind) if change.is_of_a_limit else lever
        settings.append(Setting(its_lever, subject, change.other or change.value or 0, edit))
    if member:
        where = [f" in {member.scenario}"] * saving.change.is_of_a_limit
        action, evidence = [*member.retold(action), *where], member.retold(evidence)
    query = query_of(replace(it, run=member.name if member else "") for it in changes)
    first, *along_with = settings
    return Advice(
        lever,
        first.subject,
        first.value,
        saves=round(saving.here, 6),
        saves_usually=round(fmean(saving.before), 6) if saving.before else None,
        is_a_setting=is_a_setting,
        action=action,
        evidence=evidence,
        query="&".join(filter(None, [query, goal.query])),
        edit=first.edit,
        along_with=along_with,
    )


def _earlier(replay: Replay, goal: Goal) -> list[Model]:
    """The finished runs just before it, as far back as they had its limits."""
    row, found = replay.stored.row, []
    most = 0 if replay.model.now else min(EARLIER_RUNS, MOST_EARLIER_TASKS // max(row.task_count, 1))
    before = [
        it.id
        for it in replay.history.runs
        if it.state == "finished"
        and it.started_at < row.listed_at
        and 0.8 <= it.task_count / row.task_count <= 1.25
    ]
    for stored in reversed(load_runs(before[::-1][:most])):
        if not stored.row.dependencies_known or not stored.row.success_seconds:
            continue
        other = load_replay(stored, replay.history)
        if _stated(other) != _stated(replay):
            break
        if goal.tasks <= other.model.tasks.keys() or goal.kind == "milestone":
            found.append(other.model)
    return found


def _stated(replay: Replay) -> set[str]:
    inferred = replay.scheduling.run.details.get("limit_inferred")
    return {str(limit) for limit in replay.scheduling.limits if inferred or not limit.inferred}


class _Counted:
    """Tries changes a few at a time, and tells how far it has come."""

    def __init__(self, attempt: Try, progress: Progress) -> None:
        self._attempt, self._progress, self._done, self._expected = attempt, progress, 0, 1

    def expect(self, tries: int) -> None:
        self._expected = self._done + tries

    def attempt(self, model: Model, changes: Sequence[Change], goal: Collection[str]) -> list[float]:
        found: list[float] = []
        step = max(PIECES_AT_ONCE // model.size, 1)
        for first in range(0, len(changes), step):
            found += self._attempt(model, changes[first : first + step], goal)
            self._progress(min((self._done + len(found)) / self._expected, 0.99))
        self._done += len(found)
        return found
