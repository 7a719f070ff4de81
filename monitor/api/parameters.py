"""Checks what a request gives: in its URL, or in its body."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request

from monitor.lib.refusals import check_names


class Parameters(serializers.Serializer[None]):
    @classmethod
    def of(cls, request: Request) -> dict[str, Any]:
        """A bad one raises the 400 that names it. So does a misspelt one, which would filter nothing."""
        parameters = cls(data=request.query_params)
        if unknown := sorted(request.query_params.keys() - parameters.fields.keys() - {"format"}):
            known = ", ".join(parameters.fields)
            raise serializers.ValidationError(
                {name: [f"Unknown. This URL takes: {known}."] for name in unknown}
            )
        parameters.is_valid(raise_exception=True)
        return dict(parameters.validated_data)


class TeamParameters(Parameters):
    owner = serializers.CharField(required=False, help_text="Only the scenarios with this owner.")
    tag = serializers.CharField(required=False, help_text="Only the scenarios with this tag.")
    namespace = serializers.CharField(required=False, help_text="Only the scenarios in this namespace.")


class Reasoned(serializers.Serializer[Any]):
    reason = serializers.CharField(
        default="", allow_blank=True, max_length=2000, help_text="Why, for the log."
    )

    @classmethod
    def of(cls, request: Request) -> dict[str, Any]:
        """A misspelt key is refused: it would start today's run in place of another date's."""
        data = request.data or (request.query_params if request.method == "DELETE" else request.data)
        given = cls(data=data)
        given.is_valid(raise_exception=True)
        check_names(data, list(given.fields))
        return {**given.validated_data, "who": request.user.get_username()}
