"""The options of a list, and the one field by which a page chooses a scenario."""

from collections.abc import Iterable
from html import escape
from typing import Any

from django import template
from django.db.models import QuerySet
from django.utils.safestring import SafeString, mark_safe

from monitor.filters import scenarios_called
from monitor.lib.composed import composed_once
from monitor.models import Scenario
from monitor.store.teams import Team

register = template.Library()

MOST_OFFERED = 100  # with more, the name is typed, and completed


@register.simple_tag(name="options")
def options_of(options: Iterable[tuple[object, object, bool]]) -> SafeString:
    """Each is a value, its words, and whether it is selected."""
    tags = (
        f'<option value="{escape(str(value))}" {"selected" * bool(is_selected)}>{escape(str(words))}</option>'
        for value, words, is_selected in options
    )
    return mark_safe("".join(tags))


@register.simple_tag
def choices(values: Iterable[str], chosen: str, capitalized: bool = False) -> SafeString:
    return options_of((it, it.capitalize() if capitalized else it, it == chosen) for it in values)


@register.inclusion_tag("partials/scenario_field.html", takes_context=True)
def scenario_field(
    context: template.Context, chosen: str, empty: str = "", resets: str = ""
) -> dict[str, Any]:
    """`empty` is what choosing none is called."""
    team, chosen = Team.of(context["request"].GET), chosen or ""
    scenarios = _offered(team=team)
    field = {"chosen": chosen, "empty": empty, "resets": resets, "team": team}
    if len(scenarios) > MOST_OFFERED:
        short = chosen.removeprefix("default:")
        return field | {"is_typed": True, "chosen": short if len(scenarios_called(short)) == 1 else chosen}
    titles = {(name := ":".join(it)): name.removeprefix("default:") for it in sorted(scenarios)}
    options = [(value, title, chosen in (value, title)) for value, title in titles.items()]
    is_unknown = bool(chosen) and not any(selected for _, _, selected in options)
    return field | {"options": options + [(chosen, chosen, True)] * is_unknown}


@composed_once
def _offered(*, team: Team) -> QuerySet[Scenario, tuple[str, str]]:
    return team.scenarios.values_list("namespace", "name")[: MOST_OFFERED + 1]
