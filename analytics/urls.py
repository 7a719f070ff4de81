from django.urls import path
from django.views.generic import RedirectView

from analytics.api import history
from analytics.api.explain import explain_run
from analytics.views.bottlenecks import bottlenecks_page
from analytics.views.run import run_page

urlpatterns = [
    path("runs/<int:run_id>/", run_page, name="run"),
    path("stats/", RedirectView.as_view(pattern_name="bottlenecks", query_string=True)),
    path("stats/bottlenecks/", bottlenecks_page, name="bottlenecks"),
    path("api/v1/runs/<int:id>/explain/", explain_run, name="api-explain"),
    path("api/v1/analytics/performance/", history.performance),
    path("api/v1/analytics/metrics/", history.system_metrics),
    path("api/v1/analytics/bottlenecks/", history.slowest_overall),
    path("api/v1/analytics/slowest-runs/", history.slowest_runs),
    path("api/v1/analytics/slowest-tasks/", history.slowest_tasks),
]
