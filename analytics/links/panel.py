"""What a task's panel says of other runs."""

from typing import Any

from analytics.links.chain import Chain, Tie
from analytics.links.expecting import linked_runs
from analytics.links.impact import cached_impact
from analytics.links.needs import blocked_from_outside
from monitor.documents.states import COMPLETED
from monitor.lib.wording import Sentence, listing
from monitor.models import Task
from monitor.store.link_map import link_map, name_of
from monitor.store.read import cached_run
from monitor.store.versions import cached_result

CACHED_WHILE_ACTIVE = 1  # seconds


def links_of_task(task: Task) -> dict[str, Any]:
    row, name = task.run, task.named_task.name
    if not link_map().is_linked(name_of(row.scenario)):
        return {}
    chain = cached_result(row, "chain", lambda: linked_runs(cached_run(row)), 3, CACHED_WHILE_ACTIVE)
    return {
        "sentences": _sentences(chain, name) if chain else [],
        "contained": [chain.members[it.above].stored.row for it in _ties(chain, name, "inside")]
        if chain
        else [],
        "impact": None if task.state in COMPLETED else cached_impact(row, name),
    }


def _ties(chain: Chain, task: str, kind: str) -> list[Tie]:
    return [it for it in chain.ties_into(chain.root) if (it.kind, it.task) == (kind, task)]


def _sentences(chain: Chain, task: str) -> list[Sentence]:
    targets = [
        above.title(it.above_task)
        if it.above_task in (above := chain.members[it.above]).run.tasks
        else above.scenario
        for it in _ties(chain, task, "wait")
    ]
    found: list[Sentence] = [["It depends on ", *listing(targets, 5), "."]] if targets else []
    if blocker := blocked_from_outside(chain).get(task):
        found.append([*blocker.told, ". ", *blocker.whose])
    return found + [[it.note] for it in chain.open_links if it.task == task and it.note]
