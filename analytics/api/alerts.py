"""Alerts and silences. The buttons of the Alerts page call these too."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.alerts import ledger
from analytics.models import Alert, Silence
from analytics.models.alerts import KINDS
from monitor.api.paging import LatestFirst
from monitor.api.parameters import Reasoned
from monitor.api.schemas import REFUSAL
from monitor.filters import TeamFilter
from monitor.models import Scenario, Source
from monitor.store.teams import Team

MOST_HOURS = 366 * 24


class AlertFilter(TeamFilter):
    open = filters.BooleanFilter("ended_at", "isnull", label="It still holds")

    class Meta:
        model = Alert
        fields = ("kind", "subject")

    def condition(self, team: Team) -> Q:
        return Alert.concerning(team)


class AlertSerializer(serializers.ModelSerializer[Alert]):
    class Meta:
        model = Alert
        fields = (
            "id",
            "kind",
            "subject",
            "title",
            "cause",
            "page",
            "raised_at",
            "ended_at",
            "silenced",
            "acknowledged_by",
            "acknowledged_at",
        )


class SilenceSerializer(serializers.ModelSerializer[Silence]):
    kind = serializers.CharField(help_text="Empty for every kind.")

    class Meta:
        model = Silence
        fields = ("id", "kind", "subject", "until", "who", "reason")


class SilenceRequest(Reasoned):
    hours = serializers.FloatField(min_value=0.01, max_value=MOST_HOURS)
    alert = serializers.PrimaryKeyRelatedField(
        queryset=Alert.objects.all(),
        pk_field=serializers.IntegerField(min_value=1, max_value=2**62),
        required=False,
        help_text="An alert's id: silences its incident, of any kind, in place of `kind` and `subject`.",
    )
    kind = serializers.ChoiceField(list(KINDS), required=False, help_text="Default: every kind.")
    subject = serializers.CharField(
        default="", allow_blank=True, max_length=1100, help_text="As an alert gives it. Default: everything."
    )

    def validate_subject(self, subject: str) -> str:
        namespace, _, name = subject.partition(":")
        scenarios = Scenario.objects.filter(Q(name=subject) | Q(namespace=namespace, name=name))
        if subject and not (
            scenarios or Source.objects.filter(name=subject) or Alert.objects.filter(subject=subject)[:1]
        ):
            raise serializers.ValidationError("No scenario, source or alert has this name.")
        return subject


class Alerts(generics.ListAPIView[Alert]):
    """The latest first."""

    queryset = Alert.objects.all()
    serializer_class, pagination_class, filterset_class = AlertSerializer, LatestFirst, AlertFilter


@extend_schema_view(get=extend_schema(description="Those in force."))
class Silences(generics.ListAPIView[Silence]):
    serializer_class, pagination_class = SilenceSerializer, LatestFirst

    def get_queryset(self) -> QuerySet[Silence]:
        return Silence.objects.filter(until__gt=timezone.now())

    @extend_schema(request=SilenceRequest, responses={201: SilenceSerializer, 400: REFUSAL})
    def post(self, request: Request) -> Response:
        """Alerts that it covers are listed, but not sent."""
        given: dict[str, Any] = SilenceRequest.of(request)
        if alert := given.pop("alert", None):
            given |= {"kind": "", "subject": alert.subject, "troubles": alert.trouble}
        silence = Silence(until=timezone.now() + timedelta(hours=given.pop("hours")), **given)
        ledger.add_silence(silence)
        return Response(SilenceSerializer(silence).data, status=201)


@extend_schema(request=None, responses=SilenceSerializer)
@api_view(["POST"])
def end_silence(request: Request, id: int) -> Response:
    """What it has kept back, and still holds, is sent."""
    ledger.end_silence(silence := get_object_or_404(Silence, id=id))
    return Response(SilenceSerializer(silence).data)


@extend_schema(request=None, responses=AlertSerializer)
@api_view(["POST", "DELETE"])
def acknowledgement(request: Request, id: int) -> Response:
    """POST tells the others that you have this incident, and DELETE gives it back."""
    who = request.user.get_username() if request.method == "POST" else ""
    ledger.acknowledge(alert := get_object_or_404(Alert, id=id), who)
    return Response(AlertSerializer(alert).data)
