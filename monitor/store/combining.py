"""What a run becomes when a document is added to it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from monitor.documents.defaults import settle, spell_out, use_up_tries
from monitor.documents.merge import is_outdated
from monitor.documents.schema import RunDocument
from monitor.lib.refusals import Refusal
from monitor.store.deriving import rows_of
from monitor.store.read import StoredRun
from monitor.store.rows import Identity, Rows

Combine = Callable[[RunDocument, RunDocument], RunDocument]  # of the stored run and the incoming one


@dataclass(slots=True)
class Change:
    document: RunDocument
    levels: dict[str, int]
    before: StoredRun | None
    heard_at: datetime
    state_derived: bool
    stuck: set[str]  # as stored, until the new rows have been judged
    end_inferred: bool = False

    def rows(self, ids: Identity) -> Rows:
        return rows_of(self.document, self.levels, ids, self.heard_at, self.stuck)


def change_of(
    incoming: RunDocument, before: StoredRun | None, earlier: Change | None, now: datetime, combine: Combine
) -> Change:
    """`earlier` is what the same batch has already said of this run."""
    if before and before.row.dispatched:
        raise Refusal("this console dispatches that run, so it cannot be imported over")
    heard_at = min(incoming.pop("heard_at", now), now)
    state_given = "state" in incoming
    end_reported = state_given or "finished_at" in incoming
    spell_out(incoming)
    document = incoming
    if earlier:
        document, heard_at = combine(earlier.document, incoming), max(heard_at, earlier.heard_at)
    elif before:
        document, heard_at = combine(before.document, incoming), max(heard_at, before.row.heard_at)
    was_inferred = earlier.end_inferred if earlier else bool(before and before.row.end_inferred)
    if was_inferred and is_outdated(incoming, document) and document.get("state") != "cancelled":
        # The newer document stated nothing of the run, so its state follows from what is known now.
        document.pop("state", None)
        document.pop("finished_at", None)
        state_given = end_reported = False
    derived = "state" not in document or bool(earlier and earlier.state_derived and not state_given)
    levels = settle(document)
    if document["state"] == "error" and end_reported:
        use_up_tries(
            document, {it["name"] for it in incoming["tasks"] if it.keys() & {"retry_limit", "retryable"}}
        )
    inferred = not end_reported and (derived or was_inferred)
    return Change(document, levels, before, heard_at, derived, before.stuck if before else set(), inferred)
