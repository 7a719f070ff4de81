"""Which scenarios are a team's. A team is an owner, a tag or a namespace."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from urllib.parse import urlencode

from django.db import transaction
from django.db.models import Q, QuerySet

from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.lib.topics import Topic
from monitor.lib.wording import listing, plain
from monitor.models import Scenario
from monitor.store import audit_log
from monitor.store.announcing import announce
from monitor.store.names import label_scenarios

CHOICES = """
SELECT DISTINCT 'owner', unnest(owners) FROM (SELECT DISTINCT owners FROM monitor_scenario) its
UNION ALL SELECT DISTINCT 'tag', unnest(tags) FROM (SELECT DISTINCT tags FROM monitor_scenario) its
UNION ALL SELECT DISTINCT 'namespace', namespace FROM monitor_scenario ORDER BY 2
"""


@dataclass(frozen=True)
class Team:
    """With several parts, a scenario must match them all. With none, it is everybody."""

    owner: str = ""
    tag: str = ""
    namespace: str = ""

    @classmethod
    def of(cls, query: Mapping[str, object]) -> "Team":
        return cls(*(str(query.get(it) or "").replace("\x00", "␀") for it in TEAM_PARAMETERS))

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __str__(self) -> str:
        return " and ".join(f"{kind} {name}" for kind, name in self.parts.items())

    @property
    def parts(self) -> dict[str, str]:
        return {it: name for it in TEAM_PARAMETERS if (name := getattr(self, it))}

    @property
    def query(self) -> str:
        return urlencode(self.parts)

    @property
    def scenarios(self) -> QuerySet[Scenario]:
        lookups = {"owner": "owners__contains", "tag": "tags__contains", "namespace": "namespace__in"}
        return Scenario.objects.filter(**{lookups[kind]: [name] for kind, name in self.parts.items()})

    @cached_property
    def scenario_ids(self) -> Ids | None:
        """None for everybody."""
        return Ids(self.scenarios.values_list("id", flat=True)) if self else None

    @cached_property
    def names(self) -> set[tuple[str, str]]:
        """The namespace and name of each of its scenarios."""
        return set(self.scenarios.values_list("namespace", "name"))

    @property
    def limits(self) -> Q:
        """A condition on limits. The shared ones hold every team back."""
        return self.having() | Q(scenario=None) if self else Q()

    def having(self, field: str = "scenario_id") -> Q:
        """A condition on rows that name their scenario in this field."""
        return Q() if self.scenario_ids is None else self.scenario_ids.of(field)


TEAM_PARAMETERS = tuple(it.name for it in fields(Team))
EVERYBODY = "teams"  # `?teams=all` sets a user's remembered team aside
IN_A_URL = (*TEAM_PARAMETERS, EVERYBODY)


def team_choices() -> dict[str, list[str]]:
    """All the owners, tags and namespaces."""
    found: dict[str, list[str]] = {it: [] for it in TEAM_PARAMETERS}
    for kind, name in fetch(as_tuple, CHOICES):
        found[kind].append(name)
    return found


@transaction.atomic
def set_owners(scenario: Scenario, owners: Iterable[str] | None, who: str, reason: str = "") -> None:
    """No source overwrites these. With None, its source names them again."""
    names = list(dict.fromkeys(owners or ()))
    Scenario.objects.filter(id=scenario.id).update(owners=names, owners_set_by_admin=owners is not None)
    label_scenarios([scenario.id], afresh=owners is None)
    scenario.refresh_from_db()
    given = f"set the owners to {plain(listing(names, len(names)))}" if names else "removed the owners"
    text = "gave the owners back to the source" if owners is None else given
    audit_log.record(who, "owners", text, scenario.id, reason=reason)
    announce([], [scenario.id], [Topic.EVERYTHING])
