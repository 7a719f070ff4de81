"""Keeps the outlines of this process, and writes the events that they can take."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from django.db import transaction

from monitor.lib import cache
from monitor.lib.postgres import as_tuple, fetch
from monitor.lib.refusals import Refusal
from monitor.sources.openlineage import datasets, storage
from monitor.sources.openlineage.facts import Group, Heard
from monitor.sources.openlineage.outlines.base import Outline
from monitor.store.names import lock_scenarios
from monitor.store.narrow.step import ReachesFurther
from monitor.store.read import revisions
from monitor.store.write import Receipt, store_tasks

KEPT_SECONDS = 3600
UNREAD = "SELECT scenario, key FROM monitor_unreadrun WHERE key = ANY (%s)"


def take(groups: Collection[Group]) -> dict[Group, Outline]:
    """Out of the cache: only a commit puts them back."""
    found = {it: outline for it in groups if (outline := cache.get(("outline", it)))}
    for group in found:
        cache.delete(("outline", group))
    return found


def remember(outlines: Mapping[Group, Outline], receipts: list[Receipt]) -> None:
    """Of the runs that have just been written whole."""
    of_run = {it.id: outlines[name] for it in receipts if (name := _group(it)) in outlines}
    for run_id, revision in revisions(list(of_run)).items() if of_run else ():
        of_run[run_id].revision = revision
        _keep(of_run[run_id])


def fold_narrowly(
    outlines: dict[Group, Outline], news: Mapping[Group, Collection[str]], senders: Mapping[Group, int]
) -> set[Group]:
    """`news` has the OpenLineage run ids with new facts. Gives the runs that are now up to date."""
    # Those of the whole batch, because locks that are taken in two steps could deadlock.
    scenario_ids = lock_scenarios({it[:2] for it in senders}, examples=False)
    # Another process may have dropped their events when it failed to work them out.
    unread = set(fetch(as_tuple, UNREAD, [it.key for it in outlines]))
    outlines = {group: it for group, it in outlines.items() if group[1:] not in unread}
    heard, updates, done = _heard(outlines, news), {}, set()
    for group, outline in outlines.items():
        with suppress(ReachesFurther, Refusal):
            if update := outline.update(heard[group]):
                updates[group] = update._replace(source=senders[group])
            else:
                done.add(group)
    for group in map(_group, store_tasks(updates.values()) if updates else ()):
        outlines[group].revision += 1
        done.add(group)
    for group in done:
        tasks = updates[group].document["tasks"] if group in updates else []
        datasets.note_uses(scenario_ids[group[:2]], tasks, heard[group])
        _keep(outlines[group])
    return done


def _heard(outlines: dict[Group, Outline], news: Mapping[Group, Collection[str]]) -> dict[Group, list[Heard]]:
    facts = storage.heard_under({run_id for group in outlines for run_id in news[group]})
    run_ids = {
        group: {*news[group], *it.earlier_run_ids([one for run_id in news[group] for one in facts[run_id]])}
        for group, it in outlines.items()
    }
    if more := {it for its in run_ids.values() for it in its} - facts.keys():
        facts |= storage.heard_under(more)
    return {group: [it for run_id in sorted(its) for it in facts[run_id]] for group, its in run_ids.items()}


def _keep(outline: Outline) -> None:
    transaction.on_commit(partial(cache.put, ("outline", outline.group), outline, KEPT_SECONDS, outline.size))


def _group(receipt: Receipt) -> Group:
    return Group(receipt.namespace, receipt.scenario, receipt.key)
