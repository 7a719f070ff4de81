"""Importing files, the imports so far, and removing what one has stored."""

from drf_spectacular.utils import extend_schema, extend_schema_serializer, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from monitor.api import schemas
from monitor.api.operating import LOGGED, REASON, logged_reply
from monitor.api.paging import LatestFirst
from monitor.api.parameters import Reasoned
from monitor.importing import removing
from monitor.importing.forms import OptionsForm, uploaded_files
from monitor.importing.importer import Importer
from monitor.lib.locks import patiently
from monitor.lib.refusals import Refusal
from monitor.models import Import
from monitor.sources.registry import READERS


@extend_schema_serializer(component_name="Import")  # to which a request adds "Request"
class ImportRequest(serializers.Serializer[None]):
    """The files and options of `tasker import`. A file may be sent under any field name."""

    files = serializers.ListField(child=serializers.FileField())
    format = serializers.ChoiceField(list(READERS), required=False)
    scenario = serializers.CharField(required=False)
    namespace = serializers.CharField(required=False)
    key = serializers.CharField(required=False)
    limit = serializers.IntegerField(min_value=1, required=False)
    timezone = serializers.CharField(required=False)
    column = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="As in task=Jobname."
    )
    day_first = serializers.BooleanField(required=False)
    month_first = serializers.BooleanField(required=False)
    dependencies = serializers.FileField(required=False, help_text="A CSV file of task,after rows.")
    replace = serializers.BooleanField(
        required=False, help_text="The files are the whole truth for their runs."
    )
    add = serializers.BooleanField(
        required=False, help_text="Keep both where a file contradicts a stored run."
    )
    dry_run = serializers.BooleanField(required=False, help_text="Tell what would happen, and store nothing.")


class ImportSerializer(serializers.ModelSerializer[Import]):
    class Meta:
        model = Import
        fields = ("id", "at", "who", "files", "scenarios", "summary")


@extend_schema_view(get=extend_schema(description="Those that changed something, the latest first."))
class Imports(generics.ListAPIView[Import]):
    queryset = Import.objects.defer("own_runs", "extended_runs")
    serializer_class, pagination_class, parser_classes = ImportSerializer, LatestFirst, [MultiPartParser]

    @extend_schema(
        request=ImportRequest, responses={201: schemas.REPORT, 200: schemas.REPORT, 400: schemas.REFUSAL}
    )
    def post(self, request: Request) -> Response:
        """Import files, all or none. 200 means a dry run, or that every file was passed over."""
        fields = request.query_params.copy()
        fields.update(request.POST)
        if unknown := sorted(
            fields.keys() - OptionsForm.base_fields.keys() - {"csrfmiddlewaretoken", "dependencies"}
        ):
            raise Refusal(
                f"{', '.join(unknown)}: not an option of import; with curl, send a file as -F files=@PATH"
            )
        (files, dependencies), form = uploaded_files(request.FILES), OptionsForm(fields)
        importer = Importer(files, form.options(dependencies))
        if form.cleaned_data["dry_run"]:
            return Response(importer.preview().as_json())
        report = importer.store(request.user.get_username())
        return Response(report.as_json(), status=201 if report.runs else 200)


class OneImport(generics.RetrieveAPIView[Import]):
    queryset = Import.objects.all()
    serializer_class, lookup_field = ImportSerializer, "id"

    @extend_schema(parameters=[REASON], responses=LOGGED)
    def delete(self, request: Request, id: int) -> Response:
        """Remove the runs that it made or replaced, for good. Those that it only added to stay."""
        given = Reasoned.of(request)
        return logged_reply(patiently(lambda: removing.remove_import(self.get_object(), **given)))
