from django.contrib import admin
from django.contrib.auth import views as auth_views
from django.urls import include, path
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from analytics.links.panel import links_of_task
from analytics.milestones.outlook import prediction_of
from monitor.accounts import views as account_views
from monitor.views.console import console
from tasker_site import api_docs, guards, probes

admin.autodiscover()
admin.site.site_header = admin.site.site_title = "Tasker Console admin"

handler404, handler500 = guards.not_found, guards.server_error

API_LISTS = (
    "scenarios runs tasks attempts readiness contexts actions limits imports lineage sources alerts"
    " deliveries deadlines links sla search docs"
)


@extend_schema(exclude=True)
@api_view()
def api_index(request: Request) -> Response:
    return Response({name: reverse(f"api-{name}", request=request) for name in API_LISTS.split()})


urlpatterns = [
    path("monitor/", console, {"predict": prediction_of, "links": links_of_task}, name="monitor"),
    path("api/v1/", api_index),
    path("", include("monitor.urls")),
    path("", include("analytics.urls")),
    path("accounts/login/", auth_views.LoginView.as_view(), name="login"),
    path("accounts/logout/", auth_views.LogoutView.as_view(), name="logout"),
    path("accounts/preferences/", account_views.preferences, name="preferences"),
    path("accounts/tokens/", account_views.tokens, name="tokens"),
    path("admin/", admin.site.urls),
    path("api/schema/", api_docs.Schema.as_view(), name="schema"),
    path("api/docs/", api_docs.Docs.as_view(), name="api-docs"),
    path("health/live", probes.live),
    path("health/ready", probes.ready),
]
