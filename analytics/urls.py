from django.urls import path

from analytics import api, views

urlpatterns = [
    path("runs/<int:run_id>/", views.run_page, name="run"),
    path("api/v1/runs/<int:id>/explain/", api.explain_run, name="api-explain"),
]
