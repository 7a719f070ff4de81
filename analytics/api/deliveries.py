"""Deliveries, their notes and excuses, and the SLA report."""

from datetime import UTC, datetime
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from analytics.api.parameters import OfScenarios
from analytics.api.sla_json import DeliveryJson, NoteJson, SlaJson, deliveries_json, sla_json
from analytics.deliveries import reading, remarks
from analytics.models import Delivery
from analytics.models.deliveries import STATUSES
from analytics.sla.keeper import require_record
from analytics.sla.period import asked_period
from analytics.sla.report import report
from monitor.api.parameters import Reasoned
from monitor.api.rows import Page, PageParameters, as_json, page
from monitor.api.schemas import REFUSAL, Described, reply_of
from monitor.filters import scenarios_called
from monitor.lib.refusals import Refusal, quote
from monitor.models import Run

WAITED_SECONDS = 2  # for the record to take in what has just been written
ONE = {200: Described(DeliveryJson, "The delivery."), 400: REFUSAL}


class DeliveryParameters(OfScenarios, PageParameters):
    milestone = serializers.CharField(required=False)
    status = serializers.ChoiceField(list(STATUSES), required=False)

    def get_fields(self) -> dict[str, Any]:
        meaning = "A date of the deadline, which is included."
        days = {name: serializers.DateField(required=False, help_text=meaning) for name in ("from", "to")}
        return super().get_fields() | days


class SlaParameters(OfScenarios):
    month = serializers.CharField(required=False, help_text="As in 2026-03. Default: this one.")

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {
            name: serializers.CharField(required=False, help_text="A date.") for name in ("from", "to")
        }


class NoteRequest(serializers.Serializer[None]):
    text = serializers.CharField(max_length=4000)


@extend_schema(
    operation_id="deliveries_list",
    parameters=[DeliveryParameters],
    responses=reply_of(Page[DeliveryJson], "By deadline, the earliest first."),
)
@api_view()
def deliveries(request: Request) -> Response:
    """Each milestone of each scenario at each of its deadlines, whether or not a run came."""
    given = DeliveryParameters.of(request)
    require_record(given, WAITED_SECONDS)
    lookups = {"status": "status", "milestone": "milestone", "from": "date__gte", "to": "date__lte"}
    found = reading.chosen(given).filter(**{lookups[it]: given[it] for it in lookups.keys() & given.keys()})
    match given.get("cursor"):
        case (seconds, id) if 0 < seconds < 10**10 and 0 < id < 2**62:
            last = datetime.fromtimestamp(seconds, UTC)
            found = found.filter(deadline__gte=last).exclude(deadline=last, id__lte=id)
    rows = list(found.select_related("scenario").order_by("deadline", "id")[: given["page_size"] + 1])
    return page(request, given, deliveries_json(rows), lambda it: (it.deadline.timestamp(), it.id))


@extend_schema(operation_id="deliveries_retrieve", responses=ONE)
@api_view()
def one_delivery(request: Request, id: int) -> Response:
    return _reply(get_object_or_404(Delivery, id=id))


@extend_schema(request=Reasoned, responses=ONE)
@api_view(["POST", "DELETE"])
def excuse(request: Request, id: int) -> Response:
    """POST leaves a miss out of attainment, and needs a reason. DELETE counts it again."""
    given, delivery = Reasoned.of(request), get_object_or_404(Delivery, id=id)
    if request.method == "POST" and not given["reason"]:
        raise Refusal("an excuse needs a reason")
    remarks.set_excuse(delivery, request.method == "POST", **given)
    return _reply(delivery)


@extend_schema(request=NoteRequest, responses={201: Described(NoteJson, "The note."), 400: REFUSAL})
@api_view(["POST"])
def add_note(request: Request, id: int, on: type[Delivery] | type[Run]) -> Response:
    """A run's notes show on its deliveries too."""
    (given := NoteRequest(data=request.data)).is_valid(raise_exception=True)
    subject: Any = get_object_or_404(on, id=id)
    note = remarks.add_note(subject, given.validated_data["text"], request.user.get_username())
    return Response(as_json(NoteJson(note.at, note.who, note.text)), status=201)


@extend_schema(parameters=[SlaParameters], responses=reply_of(SlaJson, "Attainment is in percent."))
@api_view()
def sla(request: Request) -> Response:
    """How a month, or any range of days, went."""
    given = SlaParameters.of(request)
    if "scenario" in given and not scenarios_called(given["scenario"]):
        raise Refusal(f"there is no scenario {quote(given['scenario'])}")
    period = asked_period(given.get("month"), given.get("from"), given.get("to"))
    require_record(given, WAITED_SECONDS)
    return Response(sla_json(report(reading.chosen(given), period)))


def _reply(delivery: Delivery) -> Response:
    return Response(as_json(deliveries_json([delivery])[0]))
