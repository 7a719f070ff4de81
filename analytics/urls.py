from django.urls import path

from analytics.api import alerts, deliveries, history, levers, resources, stats
from analytics.api.explain import current_milestones, explain_run
from analytics.api.metrics import metrics
from analytics.models import Delivery
from analytics.views.alerts import alerts_page
from analytics.views.bottlenecks import bottlenecks_page
from analytics.views.dashboard import home
from analytics.views.graph import graph_page
from analytics.views.levers import compare_page, what_if_page
from analytics.views.map import map_page
from analytics.views.run import parallelism_page, run_page
from analytics.views.scenarios import scenario_page, scenarios_page
from analytics.views.set_deadline import set_deadline_page
from analytics.views.sla import delivery_page, sla_page
from analytics.views.stats import stats_page, task_stats_page
from monitor.models import Run

urlpatterns = [
    path("", home, name="home"),
    path("runs/<int:run_id>/", run_page, name="run"),
    path("runs/<int:run_id>/graph/", graph_page, name="graph"),
    path("runs/<int:run_id>/parallelism/", parallelism_page, name="parallelism"),
    path("runs/<int:run_id>/whatif/", what_if_page, name="whatif"),
    path("runs/<int:run_id>/compare/", compare_page, name="compare"),
    path("scenarios/", scenarios_page, name="scenarios"),
    path("scenarios/<int:scenario_id>/", scenario_page, name="scenario"),
    path("stats/", stats_page, name="stats"),
    path("stats/tasks/<int:task_id>/", task_stats_page, name="task-stats"),
    path("stats/bottlenecks/", bottlenecks_page, name="bottlenecks"),
    path("map/", map_page, name="map"),
    path("alerts/", alerts_page, name="alerts"),
    path("sla/", sla_page, name="sla"),
    path("sla/deliveries/<int:delivery_id>/", delivery_page, name="delivery"),
    path("sla/deadline/", set_deadline_page, name="set-deadline"),
    path("metrics", metrics),
    path("api/v1/alerts/", alerts.Alerts.as_view(), name="api-alerts"),
    path("api/v1/alerts/<int:id>/acknowledgement/", alerts.acknowledgement),
    path("api/v1/deliveries/", deliveries.deliveries, name="api-deliveries"),
    path("api/v1/deliveries/<int:id>/", deliveries.one_delivery),
    path("api/v1/deliveries/<int:id>/excuse/", deliveries.excuse),
    path("api/v1/deliveries/<int:id>/notes/", deliveries.add_note, {"on": Delivery}),
    path("api/v1/runs/<int:id>/notes/", deliveries.add_note, {"on": Run}),
    path("api/v1/sla/", deliveries.sla, name="api-sla"),
    path("api/v1/silences/", alerts.Silences.as_view()),
    path("api/v1/silences/<int:id>/end/", alerts.end_silence),
    path("api/v1/runs/<int:id>/explain/", explain_run, name="api-explain"),
    path("api/v1/runs/<int:id>/whatif/", levers.what_if_run),
    path("api/v1/runs/<int:id>/advice/", levers.advice_on_run),
    path("api/v1/runs/<int:id>/compare/", levers.compare_run),
    path("api/v1/scenarios/<int:id>/stats/", stats.stats_of_scenario),
    path("api/v1/tasks/<int:id>/stats/", stats.stats_of_task),
    path("api/v1/milestones/", current_milestones),
    path("api/v1/errors/", stats.recent_errors),
    path("api/v1/parallelism/", stats.parallelism),
    path("api/v1/samples/", resources.samples),
    path("api/v1/series/", resources.AllSeries.as_view()),
    path("api/v1/series/<int:id>/samples/", resources.SamplesOfSeries.as_view()),
    path("api/v1/analytics/performance/", history.performance),
    path("api/v1/analytics/metrics/", history.system_metrics),
    path("api/v1/analytics/bottlenecks/", history.slowest_overall),
    path("api/v1/analytics/slowest-runs/", history.slowest_runs),
    path("api/v1/analytics/slowest-tasks/", history.slowest_tasks),
]
