"""How each source stands."""

from typing import get_args

from django.db.models import QuerySet
from rest_framework import generics, serializers

from monitor.api.paging import ById
from monitor.models import Source, UnreadRun
from monitor.models.sources import BY_COMMAND, Status
from monitor.sources import status
from monitor.sources.registry import SOURCES


class UnreadRunSerializer(serializers.ModelSerializer[UnreadRun]):
    class Meta:
        model = UnreadRun
        fields = ("scenario", "key", "error", "failed_at")


class SourceSerializer(serializers.ModelSerializer[Source]):
    standing = serializers.ChoiceField(get_args(Status), source="status")
    kind = serializers.ChoiceField(
        [*(it.name for it in SOURCES.values() if it.follower or (it.service and it.reader)), BY_COMMAND]
    )
    stale = serializers.BooleanField()
    lag = serializers.FloatField(allow_null=True)
    unread = UnreadRunSerializer(many=True, source="latest_unread", help_text="The latest of them.")

    class Meta:
        model = Source
        fields = (
            *("id", "name", "kind", "url", "standing", "stale", "contacted_at", "lag", "requests"),
            *("history_read", "error", "error_at", "unread"),
        )


class Sources(generics.ListAPIView[Source]):
    serializer_class, pagination_class = SourceSerializer, ById

    def get_queryset(self) -> QuerySet[Source]:
        return status.sources()
