"""The links between scenarios. Admins state and remove their own."""

from typing import Any

import django_filters as filters
from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.accounts.api import check_is_admin
from monitor.api.operating import LOGGED, REASON, logged_reply
from monitor.api.paging import ById
from monitor.api.parameters import Reasoned
from monitor.api.schemas import REFUSAL
from monitor.filters import TeamFilter
from monitor.lib.refusals import check_names
from monitor.models import ScenarioLink
from monitor.models.links import KINDS, ORIGINS
from monitor.store import stating_links
from monitor.store.lookup import get_scenario
from monitor.store.teams import Team


class LinkSerializer(serializers.ModelSerializer[ScenarioLink]):
    kind = serializers.CharField(
        help_text="trigger, wait, or inside: the upstream runs in a task of the other."
    )
    origin = serializers.CharField(help_text="runs, source, dataset or admin.")

    class Meta:
        model = ScenarioLink
        fields = ("id", *stating_links.FIELDS, "origin", "seen_at")


class LinkRequest(serializers.Serializer[Any]):
    upstream = serializers.CharField(help_text="NAME, or NAMESPACE:NAME.")
    scenario = serializers.CharField(help_text="The one that it feeds.")
    kind = serializers.CharField(
        help_text="trigger: it starts when the upstream ends. wait: it has its own schedule."
    )
    upstream_task = serializers.CharField(default="", allow_blank=True, max_length=500)
    task = serializers.CharField(
        default="", allow_blank=True, max_length=500, help_text="The one that waits."
    )


class LinkFilter(TeamFilter):
    scenario = filters.CharFilter(method="at_either_end", help_text="At either end: NAME, or NAMESPACE:NAME.")
    kind = filters.ChoiceFilter(choices=list(KINDS.items()))
    origin = filters.ChoiceFilter(choices=list(ORIGINS.items()))

    def condition(self, team: Team) -> Q:
        ends = ("upstream_namespace", "upstream"), ("namespace", "scenario")
        above, below = (
            Exists(team.scenarios.filter(namespace=OuterRef(space), name=OuterRef(name)))
            for space, name in ends
        )
        return Q(above) | Q(below)

    def at_either_end(self, links: QuerySet[ScenarioLink], _: str, name: str) -> QuerySet[ScenarioLink]:
        return links.alias(
            above=Concat("upstream_namespace", Value(":"), "upstream", output_field=TextField()),
            below=Concat("namespace", Value(":"), "scenario", output_field=TextField()),
        ).filter(Q(upstream=name) | Q(scenario=name) | Q(above=name) | Q(below=name))


class ChangedByAdmins(generics.GenericAPIView[ScenarioLink]):
    queryset = ScenarioLink.objects.all()
    serializer_class = LinkSerializer

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            check_is_admin(request)


@extend_schema_view(get=extend_schema(description="Links between scenarios, of every origin."))
class Links(ChangedByAdmins, generics.ListAPIView[ScenarioLink]):
    pagination_class, filterset_class = ById, LinkFilter

    @extend_schema(request=LinkRequest, responses={201: LinkSerializer, 200: LinkSerializer, 400: REFUSAL})
    def post(self, request: Request) -> Response:
        """For admins. State a link; 200 means that it was stated already."""
        (body := LinkRequest(data=request.data)).is_valid(raise_exception=True)
        check_names(request.data, list(body.fields))
        given = dict(body.validated_data)
        link = stating_links.checked_link(
            get_scenario(given.pop("upstream")), get_scenario(given.pop("scenario")), **given
        )
        if alike := stating_links.stated_alike(link):
            return Response(LinkSerializer(alike).data)
        stating_links.save_link(link, request.user.get_username())
        return Response(LinkSerializer(link).data, status=201)


class OneLink(ChangedByAdmins, generics.RetrieveAPIView[ScenarioLink]):
    lookup_field = "id"

    @extend_schema(parameters=[REASON], responses=LOGGED)
    def delete(self, request: Request, id: int) -> Response:
        """For admins. Remove a link that an admin stated."""
        link = get_object_or_404(ScenarioLink, id=id)
        return logged_reply(stating_links.remove_link(link, **Reasoned.of(request)))
