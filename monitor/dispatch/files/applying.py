"""Stores scenario files as their scenarios' next versions: all of them, or none."""

from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.utils import timezone

from monitor.dispatch import capacities
from monitor.dispatch.files.checks import check
from monitor.dispatch.files.linking import check_links, state_links
from monitor.dispatch.files.schema import MAX_BYTES, Connection, Levers, ScenarioFile
from monitor.dispatch.files.shape import shaped
from monitor.dispatch.files.tree import Tree, read_tree
from monitor.dispatch.starting import applied_scenario
from monitor.lib.locks import APPLY_LOCK, take_turn
from monitor.lib.refusals import Refusal, quote
from monitor.lib.topics import Topic
from monitor.lib.wording import count
from monitor.models import AppliedScenario, Definition, Scenario
from monitor.store import audit_log
from monitor.store.announcing import announce, wake_dispatcher
from monitor.store.names import label_scenarios, lock_scenarios, name_tasks
from monitor.store.removal import check_none_is_active

MOST_MISTAKES = 200
LEVERS = ("limit", "load", "priority", "weight", "exclusive", "retry_limit")


@dataclass(frozen=True, slots=True)
class Applied:
    namespace: str
    scenario: str
    version: int
    changed: bool
    tasks: int


def apply_files(paths: list[Path], who: str, examples_in: str | None = None) -> list[Applied]:
    """With `examples_in`, they are stored in that namespace, as example data."""
    trees = {path: _read(path) for path in paths}
    files = {path: file for path, tree in trees.items() if (file := shaped(tree))}
    if examples_in:
        files = {path: file.model_copy(update={"namespace": examples_in}) for path, file in files.items()}
    with transaction.atomic():
        take_turn(APPLY_LOCK)
        connections, whole = _connections(files, trees), capacities.of_installation()
        names: dict[tuple[str, str], Path] = {}
        for path, file in files.items():
            check(file, trees[path], connections, Levers(load=whole.load))
            if (first := names.setdefault((file.namespace, file.scenario), path)) != path:
                trees[path].complain(("scenario",), f"the scenario {quote(file.scenario)} is also in {first}")
        check_links({name: (files[path], trees[path]) for name, path in names.items()})
        _refuse_mistakes(trees)
        ids = lock_scenarios(names, bool(examples_in))
        applied = [_store(files[path], path, ids[name], connections, who) for name, path in names.items()]
        for it, (name, path) in zip(applied, names.items(), strict=True):
            lines = _lines_of_levers(trees[path], files[path])
            Definition.objects.filter(scenario_id=ids[name], version=it.version).update(lines=lines)
        label_scenarios(list(ids.values()), afresh=True)
        capacities.drop_unused()
        announce([], ids.values(), [Topic.EVERYTHING])
        wake_dispatcher([], settings=True)
    return applied


@transaction.atomic
def retire(scenario: Scenario, who: str, reason: str = "") -> None:
    """Its runs stay, and applying its file brings it back."""
    take_turn(APPLY_LOCK)
    lock_scenarios([(scenario.namespace, scenario.name)], scenario.is_example)
    applied = applied_scenario(scenario)
    check_none_is_active(scenario.runs.all())
    applied.delete()
    state_links(scenario.id, None)
    scenario.missed_ticks.all().delete()
    capacities.drop_unused()
    audit_log.record(who, "retire", "retired the scenario", scenario.id, reason=reason)
    announce([], [scenario.id], [Topic.EVERYTHING])
    wake_dispatcher([], settings=True)


def _read(path: Path) -> Tree:
    if not path.exists() or path.is_dir():
        raise Refusal(f"{path} is a folder; name its files" if path.is_dir() else f"there is no file {path}")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        return Tree(mistakes=[(1, f"a scenario file may be at most {MAX_BYTES // 10**6} MB")])
    return read_tree(content)


def _refuse_mistakes(trees: dict[Path, Tree]) -> None:
    lines = [
        f"{path}:{line}: {text}" for path, tree in trees.items() for line, text in sorted(set(tree.mistakes))
    ]
    if lines:
        more = [f"and {len(lines) - MOST_MISTAKES:,} more"] if len(lines) > MOST_MISTAKES else []
        raise Refusal(
            "\n".join([f"{count(len(lines), 'mistake')}; nothing was stored.", *lines[:MOST_MISTAKES], *more])
        )


def _connections(files: dict[Path, ScenarioFile], trees: dict[Path, Tree]) -> dict[str, Connection]:
    """Connections are shared by name, so one may change only together with all the scenarios that use it."""
    replaced = {(file.namespace, file.scenario) for file in files.values()}
    found: dict[str, tuple[Connection, str]] = {}
    for applied in AppliedScenario.objects.select_related("scenario"):
        if (applied.scenario.namespace, applied.scenario.name) not in replaced:
            found |= {
                name: (Connection(**it), f"the scenario {applied}")
                for name, it in applied.connections.items()
            }
    for path, file in files.items():
        for name, own in file.connections.items():
            theirs, user = found.setdefault(name, (own, str(path)))
            if theirs != own:
                written = ", ".join(
                    f"{key}: {value}" for key, value in theirs.model_dump(exclude_none=True).items()
                )
                trees[path].complain(
                    ("connections", name),
                    f"{user} uses the connection {quote(name)} as {{{written}}}. Declare it alike,"
                    " leave it out, or apply the files of all its scenarios together",
                )
    # One that a file only borrows stays as it is, even if its declaration has gone.
    kept = {
        name: Connection(**it)
        for its in AppliedScenario.objects.values_list("connections", flat=True)
        for name, it in its.items()
    }
    return kept | {name: connection for name, (connection, _) in found.items()}


def _store(
    file: ScenarioFile, path: Path, scenario_id: int, connections: dict[str, Connection], who: str
) -> Applied:
    used = {
        name: connections[name]
        for name in sorted({*file.connections, *(it.connection for it in file.tasks if it.connection)})
    }
    file = file.model_copy(update={"connections": used})
    content, where = file.model_dump(mode="json", exclude_defaults=True), str(path.absolute())
    last = Definition.objects.filter(scenario_id=scenario_id).order_by("-version").first()
    current = last if AppliedScenario.objects.filter(pk=scenario_id).exists() else None
    if last and current and (last.content, last.path) == (content, where):
        return Applied(file.namespace, file.scenario, last.version, False, len(file.tasks))
    version = last.version + 1 if last else 1
    Definition.objects.create(scenario_id=scenario_id, version=version, path=where, content=content)
    name_tasks({scenario_id: dict.fromkeys(task.name for task in file.tasks)})
    capacities.follow_file(scenario_id, ScenarioFile(**current.content) if current else None, file)
    _store_applied(file, scenario_id, version)
    state_links(scenario_id, file)
    audit_log.record(who, "apply", f"applied version {version} from {where}", scenario_id)
    return Applied(file.namespace, file.scenario, version, True, len(file.tasks))


def _lines_of_levers(tree: Tree, file: ScenarioFile) -> dict[str, int]:
    """For advice to point at. A task goes by its name, as in tasks/load/priority."""
    found = {}
    for place, line in tree.lines.items():
        if place[:1] == ("tasks",) and len(place) > 1 and isinstance(place[1], int):
            place = ("tasks", file.tasks[place[1]].name, *place[2:])
        if 0 < len(place) < 3 or (len(place) == 3 and place[2] in LEVERS):
            found["/".join(map(str, place))] = line
    return found


def _store_applied(file: ScenarioFile, scenario_id: int, version: int) -> None:
    applied = AppliedScenario.objects.select_for_update().filter(pk=scenario_id).first() or AppliedScenario(
        pk=scenario_id
    )
    rescheduled = (applied.schedule, applied.timezone) != (file.schedule or "", file.timezone)
    applied.version, applied.catch_up = version, file.catch_up
    applied.schedule, applied.timezone = file.schedule or "", file.timezone
    applied.connections = {name: it.model_dump(exclude_none=True) for name, it in file.connections.items()}
    if rescheduled:
        schedule = applied.timetable
        applied.next_tick = next(schedule.ticks(timezone.now()), None) if schedule else None
    applied.save()
