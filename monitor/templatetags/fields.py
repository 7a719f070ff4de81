"""The one field by which a page chooses a scenario."""

from typing import Any

from django import template

from monitor.filters import scenarios_called
from monitor.store.teams import Team

register = template.Library()

MOST_OFFERED = 100  # with more, the name is typed, and completed


@register.inclusion_tag("partials/scenario_field.html", takes_context=True)
def scenario_field(
    context: template.Context, chosen: str, empty: str = "", resets: str = ""
) -> dict[str, Any]:
    """`empty` is what choosing none is called."""
    team, chosen = Team.of(context["request"].GET), chosen or ""
    scenarios = list(team.scenarios.values_list("namespace", "name")[: MOST_OFFERED + 1])
    field = {"chosen": chosen, "empty": empty, "resets": resets, "team": team}
    if len(scenarios) > MOST_OFFERED:
        short = chosen.removeprefix("default:")
        return field | {"is_typed": True, "chosen": short if len(scenarios_called(short)) == 1 else chosen}
    titles = {(name := ":".join(it)): name.removeprefix("default:") for it in sorted(scenarios)}
    options = [(value, title, chosen in (value, title)) for value, title in titles.items()]
    is_unknown = bool(chosen) and not any(selected for _, _, selected in options)
    return field | {"options": options + [(chosen, chosen, True)] * is_unknown}
