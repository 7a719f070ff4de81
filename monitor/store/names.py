"""Gives scenarios and task names their ids."""

from collections.abc import Collection
from typing import NamedTuple

from django.db import connection

from monitor.lib.instances import instance_of
from monitor.lib.postgres import Ids, fetch
from monitor.lib.refusals import Refusal, quote
from monitor.models import NamedTask, Scenario
from monitor.store import bulk

LATEST_RUNS = 50
LOCK = """
SELECT id, namespace, name, is_example FROM monitor_scenario s
JOIN unnest(%s::text[], %s::text[]) AS wanted(namespace, name) USING (namespace, name)
ORDER BY id FOR NO KEY UPDATE OF s
"""
NAMED = """
SELECT id, scenario_id, name, label FROM monitor_namedtask
JOIN unnest(%s::integer[], %s::text[]) AS w(scenario_id, name) USING (scenario_id, name)
"""
# The file or the run that last named one of these keys.
NAMING = """coalesce(
    (
        SELECT content FROM monitor_definition JOIN monitor_program USING (scenario_id, version)
        WHERE scenario_id = it.id AND content ?| {keys}
    ),
    (
        SELECT details FROM (
            SELECT details FROM monitor_run WHERE scenario_id = it.id
            ORDER BY listed_at DESC, id DESC LIMIT %(runs)s
        ) latest WHERE details ?| {keys} LIMIT 1
    )
)"""
# A run that has owners but no tags has lost its tags. One with no owner may just not have been told.
LABEL = f"""
UPDATE monitor_scenario s SET
    owners = CASE WHEN owners_set_by_admin OR (owned IS NULL AND NOT %(afresh)s) THEN owners
        ELSE array(SELECT jsonb_array_elements_text(owned -> 'owners')) END,
    tags = CASE WHEN tagged IS NULL AND NOT %(afresh)s THEN tags
        ELSE array(SELECT jsonb_array_elements_text(tagged -> 'tags')) END
FROM (
    SELECT it.id, {NAMING.format(keys="ARRAY['owners']")} AS owned,
        {NAMING.format(keys="ARRAY['owners', 'tags']")} AS tagged
    FROM unnest(%(ids)s::integer[]) it(id) OFFSET 0
) found WHERE found.id = s.id
"""


class NamedTaskRow(NamedTuple):
    id: int
    scenario_id: int
    name: str
    label: str | None


def lock_scenarios(wanted: Collection[tuple[str, str]], examples: bool) -> dict[tuple[str, str], int]:
    """Ids by namespace and name, creating what is missing. Writers of one scenario take turns."""
    found = _locked(wanted)
    if missing := sorted(set(wanted) - found.keys()):
        new = [Scenario(namespace=namespace, name=name, is_example=examples) for namespace, name in missing]
        Scenario.objects.bulk_create(new, ignore_conflicts=True)
        found |= _locked(missing)
    for scenario in found.values():
        # Removing the examples must never take a real run along.
        if scenario.is_example != examples:
            held = "example data; choose another namespace" if scenario.is_example else "real runs"
            raise Refusal(f"the scenario {quote(str(scenario))} holds {held}")
    return {key: scenario.id for key, scenario in found.items()}


def _locked(wanted: Collection[tuple[str, str]]) -> dict[tuple[str, str], Scenario]:
    scenarios = fetch(_scenario, LOCK, [it for it, _ in wanted], [it for _, it in wanted])
    return {(scenario.namespace, scenario.name): scenario for scenario in scenarios}


def _scenario(*values: object) -> Scenario:
    return instance_of(Scenario, ("id", "namespace", "name", "is_example"), values)


def label_scenarios(ids: Collection[int], afresh: bool = False) -> None:
    """Gives each the owners and tags of its file, or else of its latest run that has any.

    If its recent runs have none, it keeps its own; `afresh` reads all its runs instead.
    An admin's owners always stay.
    """
    if ids:
        with connection.cursor() as cursor:
            cursor.execute(
                LABEL, {"ids": list(ids), "afresh": afresh, "runs": None if afresh else LATEST_RUNS}
            )


def name_tasks(labels: dict[int, dict[str, str | None]]) -> dict[int, dict[str, int]]:
    """Takes each scenario's task names with their labels; returns their ids."""
    ids: dict[int, dict[str, int]] = {scenario: {} for scenario in labels}
    relabelled = []
    owners = Ids(scenario for scenario, names in labels.items() for _ in names)
    for known in fetch(NamedTaskRow, NAMED, owners, [name for names in labels.values() for name in names]):
        ids[known.scenario_id][known.name] = known.id
        if (label := labels[known.scenario_id][known.name]) not in (None, known.label):
            relabelled.append(known._replace(label=label))

    missing = [
        (scenario, name) for scenario, names in labels.items() for name in names if name not in ids[scenario]
    ]
    new = []
    for named_id, (scenario, name) in zip(bulk.reserve_ids(NamedTask, len(missing)), missing, strict=True):
        ids[scenario][name] = named_id
        new.append(NamedTaskRow(named_id, scenario, name, labels[scenario][name]))
    bulk.insert(NamedTask, new)
    bulk.update(NamedTask, relabelled)
    return ids
