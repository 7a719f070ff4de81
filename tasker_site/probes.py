import psycopg
from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, JsonResponse


@login_not_required
def live(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "live"})


@login_not_required
def ready(request: HttpRequest) -> JsonResponse:
    # Not from the pool, which would wait for the database for longer than any prober does.
    options = connection.get_connection_params()
    options["connect_timeout"] = 2
    try:
        with psycopg.connect(**options) as database:
            database.execute("SELECT 1")
    except psycopg.Error:
        return JsonResponse({"status": "no database"}, status=503)
    return JsonResponse({"status": "ready"})
