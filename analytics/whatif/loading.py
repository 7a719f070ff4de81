"""Loads a run as a model, with what its scenario's history says about load and clashes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from analytics.history.clashes import Clash, Failure, clashes
from analytics.history.overload import HISTORY_RUNS, LoadCurve, load_curve, slowdowns
from analytics.links.chain import ROOT, Chain, Member
from analytics.links.expecting import linked_runs
from analytics.links.finding import Finder
from analytics.links.joined import Joined
from analytics.whatif.couplings import coupled
from analytics.whatif.model import Model
from analytics.whatif.neighbours import installation_of, neighbours_of, predicted, typical_before
from analytics.whatif.sharing import Sharer, modelled_together
from monitor.analysis.precedence import Precedence
from monitor.analysis.prediction import Prediction, continued
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.summary import PastRun, Records, aligned
from monitor.documents.states import FAILURES
from monitor.lib.refusals import Refusal
from monitor.models import Attempt, Run
from monitor.sources.traits import traits_of
from monitor.store.history import runs_around, timings_of
from monitor.store.read import StoredRun, cached_run
from monitor.store.versions import cached_result

MOST_AT_ONCE = 5000
CACHED_WHILE_ACTIVE = 2  # seconds


@dataclass(frozen=True)
class History:
    runs: list[PastRun]  # the oldest first
    names: list[str]
    timings: Records  # a row for each run, a column for each name
    load: LoadCurve
    failures: dict[str, list[Failure]]  # of first attempts
    clashes: list[Clash]


@dataclass(frozen=True)
class Replay:
    stored: StoredRun
    scheduling: Scheduling  # of a run that is running, with the rest as predicted
    model: Model
    history: History
    chain: Chain | None = None  # likewise continued
    linked: Mapping[str, Scheduling] = field(default_factory=dict)  # of its members, with all their limits

    @property
    def most_seen(self) -> float:
        """The most tasks at once that anything is known of."""
        return max([self.scheduling.running.peak, *(it.concurrency for it in self.history.load.levels)])


def cached_replay(row: Run) -> Replay:
    return cached_result(row, "replay", lambda: _linked_replay(cached_run(row)), 4, CACHED_WHILE_ACTIVE)


def _linked_replay(stored: StoredRun) -> Replay:
    replay = load_replay(stored)
    if (chain := whole_chain(stored)) is None:
        return replay
    now = replay.model.now
    linked = {
        it.name: _modelled(it.stored, it.graph, max(now - chain.shift(it), 0) * bool(now and it.has_started))
        for it in chain.members.values()
        if it.name
    }
    models = {name: model for name, (_, model) in linked.items()}
    chain = chain.with_runs(lambda it: it.run if it.name else replay.scheduling.run)
    around = coupled(Joined(chain), {ROOT: replay.model, **models})
    schedulings = {name: scheduling for name, (scheduling, _) in linked.items()}
    return replace(replay, model=around.seen_from(ROOT), chain=chain, linked=schedulings)


def replay_of(member: Member, replay: Replay) -> Replay:
    """For changing a linked run. The goal stays in the run that `replay` is of."""
    assert replay.model.around
    history = load_history(member.stored)
    model = replace(replay.model.around.seen_from(member.name), clashes=history.clashes)
    return Replay(member.stored, replay.linked[member.name], model, history, replay.chain)


def whole_chain(stored: StoredRun, finder: Finder | None = None) -> Chain | None:
    """None for a run that depends on no other. Those that are running are continued as predicted."""
    chain = linked_runs(stored, finder=finder)
    if chain is None or not chain.ties:
        return None
    return chain.continued(_prediction(stored)) if chain.root.run.active else chain


def load_replay(stored: StoredRun, history: History | None = None) -> Replay:
    if not stored.row.dependencies_known:
        raise Refusal("the source does not say which task waits for which, so this run cannot be replayed")
    graph, now = whole_run(stored)
    if not any(node.attempt and node.end > node.start for node in graph.nodes):
        raise Refusal("no task of this run has a known length, so it cannot be replayed")
    history = history or load_history(stored)
    slowdown = slowdowns(history.load, min(stored.row.try_count + stored.row.task_count, MOST_AT_ONCE))
    return Replay(stored, *_modelled(stored, graph, now, slowdown, history.clashes), history)


def _modelled(
    stored: StoredRun,
    graph: Precedence,
    now: float,
    slowdown: Sequence[float] = (),
    clashes: Sequence[Clash] = (),
) -> tuple[Scheduling, Model]:
    row, traits = stored.row, traits_of(stored.row)
    own = Sharer(row.id, graph, typical_before(stored) if traits.order == "dispatcher" else None)
    others, left_out = neighbours_of(row, graph.run)
    scheduling, model = modelled_together(
        [own, *others], traits, installation_of(row), now, slowdown, clashes
    )
    return scheduling, replace(model, left_out=left_out)


def whole_run(stored: StoredRun) -> tuple[Precedence, float]:
    """A run that is running is continued as predicted. Also gives how far that one has come."""
    run = stored.snapshot()
    if not run.active:
        return Precedence(run), 0
    return Precedence(continued(run, _prediction(stored))), max(run.duration, 1e-6)


def _prediction(stored: StoredRun) -> Prediction:
    if (prediction := predicted(stored.row)) is None:
        raise Refusal(
            "this run has not ended, and there is no forecast for the rest:"
            " that takes finished runs like it, and nothing held or failed in its way"
        )
    return prediction


def load_history(stored: StoredRun, hindsight: bool = True) -> History:
    """With hindsight, half of it may be of later runs."""
    runs = Run.objects.filter(scenario_id=stored.row.scenario_id)
    past = runs_around(runs, stored.row, HISTORY_RUNS, HISTORY_RUNS // 2 if hindsight else 0)
    names, ids = list(stored.named_ids), list(stored.named_ids.values())
    timings = aligned(timings_of([it.id for it in past]), np.array(ids))
    failures = _first_failures(past, {named_id: at for at, named_id in enumerate(ids)})
    by_name = {names[column]: its for column, its in failures.items()}
    return History(past, names, timings, load_curve(timings), by_name, clashes(timings, names, failures))


def _first_failures(runs: list[PastRun], columns: dict[int, int]) -> dict[int, list[Failure]]:
    rows = {run.id: at for at, run in enumerate(runs)}
    failed = Attempt.objects.filter(
        task__run_id__in=rows, task__failed=True, number=1, outcome__in=FAILURES, finished_at__isnull=False
    )
    found = defaultdict(list)
    for run_id, named_id, end, message in failed.order_by("finished_at").values_list(
        "task__run_id", "task__named_task_id", "finished_at", "message"
    ):
        if named_id in columns and end:
            offset = (end - runs[rows[run_id]].started_at).total_seconds()
            found[columns[named_id]].append(Failure(rows[run_id], offset, message or ""))
    return found
