from dataclasses import dataclass

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from monitor import search as searching
from monitor.api.parameters import TeamParameters
from monitor.api.rows import as_json
from monitor.api.schemas import reply_of
from monitor.store.teams import Team


class SearchParameters(TeamParameters):
    q = serializers.CharField(help_text="Words, all of which must match.")
    kind = serializers.ChoiceField(list(searching.KINDS), required=False, help_text="Default: every kind.")
    limit = serializers.IntegerField(min_value=1, max_value=100, default=10, help_text="For each kind.")
    offset = serializers.IntegerField(min_value=0, max_value=10**6, default=0)


@dataclass(frozen=True, slots=True)
class SearchResults:
    kinds: list[searching.Found]


@extend_schema(
    parameters=[SearchParameters], responses=reply_of(SearchResults, "The best of each kind first.")
)
@api_view()
def search(request: Request) -> Response:
    """Finds scenarios, tasks, runs and error messages."""
    given = SearchParameters.of(request)
    team, kinds = Team.of(given), [given["kind"]] if "kind" in given else searching.KINDS
    found = [searching.search(given["q"], team, it, given["offset"], given["limit"]) for it in kinds]
    return Response(as_json(SearchResults(found)))
