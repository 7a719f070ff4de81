"""A flow run as a run document."""

from collections.abc import Iterator

from monitor.documents.values import labels
from monitor.lib.wording import count, listing, plain
from monitor.sources.prefect.account import Account
from monitor.sources.prefect.own_code import own_code
from monitor.sources.prefect.tasks import Tasks
from monitor.sources.prefect.tries import Json

STATES = {"COMPLETED": "finished", "FAILED": "error", "CRASHED": "error", "CANCELLED": "cancelled"}
OWNER_TAGS = ("owner:", "owner=", "team:", "team=")


def run_document(it: Account, tasks: Tasks) -> Json:
    run, documents = it.run, list(tasks.documents.values())
    itself, ending = own_code(run, it.states, documents), ""
    if itself and itself["state"] == "error" and any(one["state"] == "error" for one in documents):
        said = itself["attempts"][-1].get("message", "no message")[:500]
        ending = f"The flow itself ended with: {said.rstrip('.')}."
    documents += [itself | {"url": f"{it.link}/runs/flow-run/{run.id}"}] if itself else []
    owners = [tag[len(start) :] for tag in run.tags for start in OWNER_TAGS if tag.startswith(start)]
    return {
        "scenario": it.scenario,
        "key": run.id,
        "state": STATES.get(run.state_type) or ("running" if run.start_time else "waiting"),
        "version": (run.deployment_version or run.flow_version or "")[:12] or None,
        "run_type": "scheduled" if run.auto_scheduled else "triggered",
        "planned_at": run.due_at,
        "started_at": run.start_time,
        "finished_at": run.ended_at and max(run.ended_at, run.start_time or run.ended_at),
        "initiator": ((run.created_by and run.created_by.display_value) or "")[:250],
        "url": f"{it.link}/runs/flow-run/{run.id}",
        "dependencies_known": True,
        "caveat": " ".join(filter(None, [ending, *_caveats(tasks), it.note])),
        "connections": {
            name: {"load" if name in it.limits.by_weight else "limit": size}
            for name, size in it.limits.sizes.items()
            if size
        },
        **labels(owners, set(run.tags) - {"auto-scheduled"}),
        "tasks": documents,
    }


def _caveats(tasks: Tasks) -> Iterator[str]:
    if guessed := tasks.order.guessed:
        yield (
            f"Prefect records only which task took another's result. For {count(len(guessed), 'task')}"
            f" ({plain(listing(list(guessed)))}), a parent is guessed from the order of the flow's calls."
        )
    if unknown := tasks.order.unknown:
        yield (
            f"Calls of one function are taken to be independent, but {plain(listing(unknown))} began only"
            " after the earlier ones. If the flow waited for those, speeding them up gains more."
        )
    if names := sorted(set(tasks.passed_limits.values())):
        yield (
            f"A limit ({plain(listing(names))}) was used as a rate limit, or for only a part of a task."
            " A wait for that may count as work, and what raising it would gain is not known."
        )
