"""What a run document says of other runs."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from monitor.documents.schema import Reference, RunDocument

Field = Literal["triggered_by", "inside", "waits_for", "triggers"]
Kind = Literal["trigger", "wait", "inside"]
KIND_OF: dict[str, Kind] = {
    "triggered_by": "trigger",
    "triggers": "trigger",
    "waits_for": "wait",
    "inside": "inside",
}
FROM_UPSTREAM = ("triggers", "inside")  # the run that has these feeds the one that they name


class Target(NamedTuple):
    """A reference with all of its parts. One that it leaves out is empty."""

    namespace: str
    scenario: str
    key: str = ""
    date: str = ""
    task: str = ""
    attempt: int | None = None

    @classmethod
    def of(cls, reference: Reference, own_namespace: str) -> "Target":
        parts: Any = reference
        return cls(**{"namespace": own_namespace, **parts})

    @property
    def is_exact(self) -> bool:
        return bool(self.key or self.logical_date)

    @property
    def logical_date(self) -> str:
        return self.date if "T" in self.date else ""


class StatedLink(NamedTuple):
    field: Field
    own_task: str
    target: Target
    began: datetime | None = None  # for `triggers`, the last start of its task


def stated_links(document: RunDocument) -> list[StatedLink]:
    found: list[tuple[Field, str, Reference, datetime | None]] = [
        ("triggered_by", "", it, None) for it in document.get("triggered_by", ())
    ]
    if "inside" in document:
        found.append(("inside", "", document["inside"], None))
    for task in document["tasks"]:
        if "waits_for" in task:
            found += [("waits_for", task["name"], it, None) for it in task["waits_for"]]
        if "triggers" in task:
            began = task["attempts"][-1].get("started_at") if task.get("attempts") else None
            found += [("triggers", task["name"], it, began) for it in task["triggers"]]
    links = (StatedLink(field, own, Target.of(it, document["namespace"]), at) for field, own, it, at in found)
    return list(dict.fromkeys(links))
