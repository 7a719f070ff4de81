from django.urls import path

from monitor.api import imports, jobs, lineage, links, logs, operating, readiness, sources
from monitor.api import views as api
from monitor.api.deadlines import deadlines
from monitor.api.search import search
from monitor.views.dispatcher import dispatcher_page
from monitor.views.imports import import_page, import_progress
from monitor.views.logs import log_page
from monitor.views.operating import output_page
from monitor.views.search import scenario_names, search_page
from monitor.views.sources import sources_page, wrapper
from monitor.views.teams import choose_team

urlpatterns = [
    path("dispatcher/", dispatcher_page, name="dispatcher"),
    path("search/", search_page, name="search"),
    path("search/scenarios/", scenario_names, name="scenario-names"),
    path("accounts/team/", choose_team, name="choose-team"),
    path("sources/", sources_page, name="sources"),
    path("attempts/<int:attempt_id>/output/", output_page, name="output"),
    path("attempts/<int:attempt_id>/log/", log_page, name="log"),
    path("tasker_exec.py", wrapper, name="wrapper"),
    path("import/", import_page, name="import"),
    path("import/progress/", import_progress, name="import-progress"),
    path("api/v1/scenarios/", api.Scenarios.as_view(), name="api-scenarios"),
    path("api/v1/scenarios/<int:id>/", api.OneScenario.as_view()),
    path("api/v1/search/", search, name="api-search"),
    path("api/v1/runs/", api.Runs.as_view(), name="api-runs"),
    path("api/v1/runs/<int:id>/", api.OneRun.as_view()),
    path("api/v1/runs/<int:id>/export/", api.export, name="api-export"),
    path("api/v1/runs/<int:id>/tasks/", api.TasksOfRun.as_view()),
    path("api/v1/runs/<int:id>/readiness/", readiness.readiness_of_run),
    path("api/v1/runs/<int:id>/context/", readiness.context_of_run),
    path("api/v1/runs/<int:id>/levels/", readiness.levels_of_run),
    path("api/v1/readiness/", readiness.readiness_of_runs, name="api-readiness"),
    path("api/v1/contexts/", readiness.contexts_of_runs, name="api-contexts"),
    path("api/v1/tasks/", api.Tasks.as_view(), name="api-tasks"),
    path("api/v1/tasks/<int:id>/", api.OneTask.as_view()),
    path("api/v1/tasks/<int:id>/attempts/", api.AttemptsOfTask.as_view()),
    path("api/v1/attempts/", api.Attempts.as_view(), name="api-attempts"),
    path("api/v1/attempts/<int:id>/output/", operating.output),
    path("api/v1/attempts/<int:id>/log/", logs.log),
    path("api/v1/scenarios/<int:id>/runs/", operating.start),
    path("api/v1/scenarios/<int:id>/pause/", operating.pause, {"paused": True}),
    path("api/v1/scenarios/<int:id>/resume/", operating.pause, {"paused": False}),
    path("api/v1/scenarios/<int:id>/dismiss-missed/", operating.dismiss_missed),
    path("api/v1/scenarios/<int:id>/cancel/", operating.cancel_runs),
    path("api/v1/runs/<int:id>/cancel/", operating.cancel),
    path("api/v1/runs/<int:id>/waits/", operating.waits),
    path("api/v1/resume/", operating.resume_restored, name="api-resume"),
    path("api/v1/actions/", operating.Actions.as_view(), name="api-actions"),
    path("api/v1/limits/", operating.Limits.as_view(), name="api-limits"),
    path("api/v1/limits/<int:id>/", operating.change_limit),
    path("api/v1/lineage", lineage.events, name="api-lineage"),
    path("api/v1/lineage/batch", lineage.events),
    path("api/v1/reports/", jobs.reports),
    path("api/v1/ping/<str:event>", jobs.ping, name="api-ping"),
    path("api/v1/sources/", sources.Sources.as_view(), name="api-sources"),
    path("api/v1/imports/", imports.Imports.as_view(), name="api-imports"),
    path("api/v1/imports/<int:id>/", imports.OneImport.as_view()),
    path("api/v1/links/", links.Links.as_view(), name="api-links"),
    path("api/v1/links/<int:id>/", links.OneLink.as_view()),
    path("api/v1/deadlines/", deadlines, name="api-deadlines"),
]
