"""A run as the document that is handed out."""

from typing import Any

from monitor.models import Run
from monitor.store.read import load_run
from monitor.store.resolving import mentions_of


def export_of(run_id: int) -> dict[str, Any]:
    """It names what triggered it, also where only that run's own document says so."""
    stored = load_run(run_id)
    document, links = stored.exported(), [it.link for it in mentions_of([stored.row], ["triggers"])]
    parents = Run.objects.select_related("scenario").in_bulk({it.run_id for it in links}) if links else {}
    for link in links:
        row, own = parents[link.run_id], document.get("triggered_by", [])
        reference = {"scenario": row.scenario.name, "key": row.key, "task": link.own_task}
        if row.scenario.namespace != document["namespace"]:
            reference["namespace"] = row.scenario.namespace
        if not any((it["scenario"], it.get("task")) == (row.scenario.name, link.own_task) for it in own):
            document["triggered_by"] = [*own, reference]
    return document
