from django.contrib import admin
from django.contrib.auth import views as auth_views
from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from tasker_site import guards, probes
from tasker_site.accounts import views as account_views

admin.site.site_header = admin.site.site_title = "Tasker Console admin"

handler404, handler500 = guards.not_found, guards.server_error

urlpatterns = [
    path("", include("monitor.urls")),
    path("", include("analytics.urls")),
    path("accounts/login/", auth_views.LoginView.as_view(), name="login"),
    path("accounts/logout/", auth_views.LogoutView.as_view(), name="logout"),
    path("accounts/preferences/", account_views.preferences, name="preferences"),
    path("accounts/tokens/", account_views.tokens, name="tokens"),
    path("admin/", admin.site.urls),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs/", SpectacularSwaggerSplitView.as_view(), name="api-docs"),
    path("health/live", probes.live),
    path("health/ready", probes.ready),
]
