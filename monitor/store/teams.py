"""Which scenarios are a team's. A team is an owner, a tag or a namespace."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from urllib.parse import urlencode

from django.db.models import Q

from monitor.lib.postgres import Ids, as_tuple, fetch
from monitor.models import Scenario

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
    def condition(self) -> Q:
        """On scenarios."""
        lookups = {"owner": "owners__contains", "tag": "tags__contains", "namespace": "namespace__in"}
        return Q(**{lookups[kind]: [name] for kind, name in self.parts.items()})

    @cached_property
    def scenario_ids(self) -> Ids | None:
        """None for everybody."""
        return Ids(Scenario.objects.filter(self.condition).values_list("id", flat=True)) if self else None

    def having(self, field: str = "scenario_id") -> Q:
        """A condition on rows that name their scenario in this field."""
        return Q() if self.scenario_ids is None else self.scenario_ids.of(field)


TEAM_PARAMETERS = tuple(it.name for it in fields(Team))


def team_choices() -> dict[str, list[str]]:
    """All the owners, tags and namespaces."""
    found: dict[str, list[str]] = {it: [] for it in TEAM_PARAMETERS}
    for kind, name in fetch(as_tuple, CHOICES):
        found[kind].append(name)
    return found
