"""Splits the difference between runs into causes that add up, along their critical paths."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from analytics.links.full_path import FullPath
from monitor.analysis.critical import CriticalPath
from monitor.analysis.figures import figures
from monitor.analysis.path import PathEnd
from monitor.analysis.scheduling import Scheduling
from monitor.analysis.snapshot import Snapshot
from monitor.lib.wording import INSTANT, Sentence, count, duration, listing

# What is said of more, and of less.
CAUSES = {
    "started_later": ("{1} started {0} later", "{1} started {0} earlier"),
    "startup": ("start-up took {} longer", "start-up took {} less"),
    "slower": ("tasks on its path worked {} longer", "tasks on its path worked {} less"),
    "new_tasks": ("new tasks added {}", "new tasks took off {}"),
    "other_path": (
        "its path took another way, with {} more work",
        "its path took another way, with {} less work",
    ),
    "slack": ("it had {} less slack upstream", "slack upstream took up {}"),
    "retry": ("retries on its path cost {} more", "retries on its path cost {} less"),
    "resolving": ("it waited {} longer to be resolved by hand", "it waited {} less to be resolved by hand"),
    "rerun": (
        "running a task again after a success cost {} more",
        "running a task again after a success cost {} less",
    ),
    "limit": ("it waited {} longer for limits", "it waited {} less for limits"),
    "exclusive": ("it waited {} longer for exclusive tasks", "it waited {} less for exclusive tasks"),
    "earlier_date": ("it waited {} longer for earlier dates", "it waited {} less for earlier dates"),
    "hold": ("it was held {} longer", "it was held {} less"),
    "sensor": ("sensors waited {} longer", "sensors waited {} less"),
    "handover": ("hand-overs and queues took {} longer", "hand-overs and queues took {} less"),
    "unexplained": ("it waited {} longer, unexplained", "it waited {} less, unexplained"),
    "busy": ("tasks ran for {} longer", "tasks ran for {} less"),
    "idle": ("nothing ran for {} more", "nothing ran for {} less"),
    "closing": ("{} more went by after the last task", "{} less went by after the last task"),
}
NOTABLE_SHARE = 0.1  # of a cause, for a task to be named
MAIN_SHARE = 0.5  # and for one task to answer for it
OWN_TIME = "slower", "new_tasks", "retry", "resolving", "rerun", "hold", "sensor"  # not spent behind others
SAME_START = 1  # seconds
SMALL_SHARE = 0.02  # of the largest cause


@dataclass(slots=True)
class Account:
    """Where one run's time went, from its planned start: by cause, and within that by task."""

    parts: defaultdict[str, defaultdict[str, float]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(float))
    )
    work: dict[str, float] = field(default_factory=dict)  # of every task that ran, on the path or not
    in_the_way: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by cause
    begins_with: str = "it"  # the run whose start it counts from

    def seconds(self, cause: str) -> float:
        return sum(self.parts[cause].values())

    @property
    def total(self) -> float:
        return sum(map(self.seconds, list(self.parts)))


@dataclass(frozen=True, slots=True)
class Cause:
    cause: str
    seconds: float
    tasks: list[str]
    text: Sentence
    culprit: str | None = None  # the one task that answers for most of it


@dataclass(frozen=True, slots=True)
class TaskDifference:
    name: str
    work: float
    other: float | None
    on_path: bool

    @property
    def more(self) -> float:
        return self.work - (self.other or 0)


def account_of(
    scheduling: Scheduling, path: CriticalPath | PathEnd, start_delay: float, whole: bool
) -> Account:
    """Without a path, it knows only when something ran."""
    run, account = scheduling.run, Account()
    parts = account.parts
    parts["started_later"][""] = start_delay
    for name, nodes in scheduling.graph.of_task.items():
        account.work[name] = nodes[-1].end - nodes[-1].start
    if isinstance(path, PathEnd):
        busy, startup = figures(run).busy_time, min(scheduling.first_start, run.duration)
        parts["startup"][""], parts["busy"][""], parts["idle"][""] = (
            startup,
            busy,
            run.duration - startup - busy,
        )
        return account
    if isinstance(path, FullPath):
        _add_linked_runs(account, path, start_delay)
    for link in path.links:
        name = link.step.task.name
        parts["sensor" if link.step.task.details.get("sensor") else "work"][name] += link.step.work
        parts["retry"][name] += 0  # which marks it as on the path
        parts[link.step.retry_cause][name] += link.step.retry
        for reason in link.reasons:
            parts["handover" if reason.kind == "queue" else reason.kind][name] += reason.seconds
            account.in_the_way[reason.kind].update(reason.holders)
    end = path.length + (path.offset if isinstance(path, FullPath) else 0)
    parts["closing"][""] = run.duration - end if whole else 0
    return account


def _add_linked_runs(account: Account, path: FullPath, start_delay: float) -> None:
    """A triggered run counts from the planned start of the first run on its path; any other from its own."""
    for member in path.chain.members.values():
        for name, nodes in member.graph.of_task.items():
            account.work[member.full_name(name)] = path.graph.own_time(member, nodes[-1])
    if path.first.name:
        regular = path.first.regular.row
        late = -path.first.run.offset(regular.planned_at or regular.started_at or path.first.run.origin)
        account.parts["started_later"][""], account.begins_with = late, path.first.scenario
        if not path.graph.triggers(path.chain.root):
            account.parts["slack"][""] = path.offset + start_delay - late


def causes(this: Account, others: Sequence[Account], run: Snapshot) -> list[Cause]:
    """Against the mean of the others, the largest first. They add up to the difference of the totals."""
    usual = usual_work(others)
    differences: dict[str, dict[str, float]] = {"slower": {}, "new_tasks": {}}
    for name, work in this.parts["work"].items():
        differences["slower" if name in usual else "new_tasks"][name] = work - usual.get(name, 0)
    in_common = {name: usual[name] for name in this.parts["work"] if name in usual}
    for cause in ("work", *CAUSES.keys() - {"slower", "new_tasks", "other_path"}):
        more = defaultdict(float, in_common if cause == "work" else this.parts[cause])
        for other in others:
            for name, seconds in other.parts[cause].items():
                more[name] -= seconds / len(others)
        differences["other_path" if cause == "work" else cause] = more
    # Paths that begin in different runs have little in common, and the rest of the difference is slack.
    if abs(slack := sum(differences.pop("slack").values())) >= SAME_START:
        differences["slack"] = {"": slack + sum(differences["other_path"].values())}
        differences["other_path"] = {}
    else:
        differences["slack"] = {}
        differences["started_later"][""] += slack
    more_work = {name: work - usual[name] for name, work in this.work.items() if name in usual}
    found = [_cause(cause, differences[cause], run, this.begins_with) for cause in CAUSES]
    found = [_with_its_holder(it, this.in_the_way[it.cause], more_work, run) for it in found]
    return sorted((it for it in found if abs(it.seconds) >= 5e-7), key=lambda it: -abs(it.seconds))


def worth_showing(every: list[Cause]) -> list[Cause]:
    """The small ones become one, so that the rest stand out and all still add up."""
    least = max(SMALL_SHARE * max((abs(it.seconds) for it in every), default=0), INSTANT)
    large, small = ([it for it in every if (abs(it.seconds) >= least) == wanted] for wanted in (True, False))
    rest = Cause("other", sum(it.seconds for it in small), [], [count(len(small), "smaller cause")])
    return [*large, *(it for it in (small if len(small) == 1 else [rest]) if abs(it.seconds) >= INSTANT)]


def usual_work(others: Sequence[Account]) -> dict[str, float]:
    works = defaultdict(list)
    for other in others:
        for name, work in other.work.items():
            works[name].append(work)
    return {name: fmean(its) for name, its in works.items()}


def task_differences(this: Account, others: Sequence[Account]) -> list[TaskDifference]:
    usual, on_path = usual_work(others), this.parts["retry"].keys()
    found = [TaskDifference(name, work, usual.get(name), name in on_path) for name, work in this.work.items()]
    return sorted(found, key=lambda it: (-abs(it.more), it.name))


def _cause(cause: str, by_task: dict[str, float], run: Snapshot, who: str) -> Cause:
    seconds = sum(by_task.values())
    shares = {name: it / seconds for name, it in by_task.items() if name in run.tasks} if seconds else {}
    named = cause not in ("startup", "handover")
    tasks = sorted(
        (it for it in shares if shares[it] >= NOTABLE_SHARE and named), key=lambda it: (-shares[it], it)
    )[:3]
    text: Sentence = [CAUSES[cause][seconds < 0].format(duration(abs(seconds)), who)]
    if tasks:
        text += [" (", *listing([run.tasks[name].title for name in tasks]), ")"]
    is_one_tasks = cause in OWN_TIME and tasks and shares[tasks[0]] >= MAIN_SHARE
    return Cause(cause, seconds, tasks, text, tasks[0] if is_one_tasks else None)


def _with_its_holder(it: Cause, holders: set[str], more_work: dict[str, float], run: Snapshot) -> Cause:
    """A task that waits for a slot is not to blame. One that kept the slot for longer than usual may be."""
    known = sorted(holders & more_work.keys() & run.tasks.keys())
    slowest = max(known, key=more_work.__getitem__, default=None)
    if slowest is None or not 0 < MAIN_SHARE * it.seconds <= more_work[slowest]:
        return it
    behind: Sentence = [
        ", behind ",
        run.tasks[slowest].title,
        f", which worked {duration(more_work[slowest])} longer",
    ]
    return replace(it, text=[*it.text, *behind], culprit=slowest)
