from datetime import datetime
from typing import get_args

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from analytics.api.explain_json import ExplanationJson, MilestoneJson, as_json, milestone_json
from analytics.api.parameters import OfScenarios
from analytics.dashboard.cards import every_card
from analytics.explaining.best_advice import advised, for_cards, key_of
from analytics.explaining.explanation import cached_explanation
from analytics.links.impact import cached_impact
from analytics.milestones.outlook import cached_outlook
from monitor.api.schemas import REFUSAL, Described, reply_of
from monitor.documents.states import MilestoneStatus
from monitor.filters import chosen_scenarios
from monitor.models import Run
from monitor.store.current import current_run_ids

IMPACT_SECONDS = 20


class CurrentMilestone(MilestoneJson):
    namespace: str
    scenario: str
    run: int | None  # null for one that should have started
    expected_at: datetime | None


class CurrentMilestones(TypedDict):
    results: list[CurrentMilestone]


@extend_schema(
    operation_id="runs_explain",
    parameters=[
        OpenApiParameter(
            "task", description="The name or short name of the path's target. Default: the last task."
        ),
        OpenApiParameter("at", description="An ISO 8601 time: the run as it stood then."),
    ],
    responses={200: Described(ExplanationJson, "The diagnosis."), 400: REFUSAL},
)
@api_view()
def explain_run(request: Request, id: int) -> Response:
    """Where the run's time went, and whether it will make its deadlines."""
    row = get_object_or_404(Run.objects.select_related("scenario"), id=id)
    explanation = cached_explanation(row, request.query_params.get("task"), request.query_params.get("at"))
    outlook = cached_outlook(row, explanation.at)
    advice = {} if explanation.at else for_cards(((row, it) for it in outlook.cards), wait=True)
    impact = cached_impact(row, explanation.target, explanation.at, IMPACT_SECONDS)
    return Response(as_json(advised(explanation, wait=True), outlook, advice, impact))


class MilestoneParameters(OfScenarios):
    status = serializers.ChoiceField(get_args(MilestoneStatus), required=False)


@extend_schema(
    parameters=[MilestoneParameters], responses=reply_of(CurrentMilestones, "The most urgent first.")
)
@api_view()
def current_milestones(request: Request) -> Response:
    """The Dashboard's cards: of the current or latest runs, and of those that should have started."""
    given = MilestoneParameters.of(request)
    runs = current_run_ids(chosen_scenarios(given))
    cards = [it for it in every_card(runs) if given.get("status", it.card.status) == it.card.status]
    advice = for_cards((it.run, it.card) for it in cards)
    results: list[CurrentMilestone] = [
        {
            "namespace": it.run.scenario.namespace,
            "scenario": it.run.scenario.name,
            "run": None if it.expected_at else it.run.id,
            "expected_at": it.expected_at,
            **milestone_json(it.card, advice.get(key_of(it.run, it.card))),
        }
        for it in cards
    ]
    return Response({"results": results})
