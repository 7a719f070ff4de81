"""The parameters of the analytics, for the page and the API."""

import re
from dataclasses import replace
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from analytics.functions.scope import Scope
from monitor.api.parameters import Parameters, TeamParameters
from monitor.api.rows import PageParameters
from monitor.store.teams import Team

LONGEST_PERIOD = 24 * 3660


@extend_schema_field({"type": "string", "examples": ["24", "4h", "7d"]})
class Period(serializers.Field[int, str, str, Any]):
    def __init__(self) -> None:
        super().__init__(default=24, help_text="Hours, or days as in 7d.")

    def to_representation(self, value: int) -> str:
        return str(value)

    def to_internal_value(self, data: str) -> int:
        found = re.fullmatch(r"([0-9]{1,9})([hd]?)", str(data).strip())
        hours = int(found[1]) * (24 if found[2] == "d" else 1) if found else 0
        if not 1 <= hours <= LONGEST_PERIOD:
            raise serializers.ValidationError("Give whole hours, or days as in 7d, from 1 hour to 10 years.")
        return hours


class WindowParameters(Parameters):
    period = Period()
    start = serializers.DateTimeField(
        required=False, help_text="When the period begins. Default: it ends now."
    )


class SinceParameters(Parameters):
    since = serializers.DateTimeField(required=False, help_text="Default: an hour ago.")


class ScopeParameters(TeamParameters):
    name = serializers.CharField(required=False, help_text="A scenario's name.")
    version = serializers.CharField(required=False)
    period = Period()
    limit = serializers.IntegerField(
        min_value=1, max_value=10_000, default=10, help_text="How many of the slowest."
    )


class SlowestParameters(ScopeParameters, PageParameters):
    pass


class OfScenarios(TeamParameters):
    scenario = serializers.CharField(required=False, help_text="NAME, or NAMESPACE:NAME.")


def scope_of(parameters: dict[str, Any]) -> Scope:
    filters = {name: parameters.get(name) or None for name in ("namespace", "name", "version")}
    labelled = replace(Team.of(parameters), namespace="")
    return Scope(**filters, hours=parameters["period"], among=labelled.scenario_ids)
