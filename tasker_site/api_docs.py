"""The OpenAPI file, and the page that shows it."""

from typing import Any

from django.contrib.auth.views import redirect_to_login
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.exceptions import NotAuthenticated


class Schema(SpectacularAPIView):
    def get_format_suffix(self, **kwargs: Any) -> str | None:
        """The API as a whole does not read `?format=`, because that is an option of imports."""
        return self.request.query_params.get("format")


class Docs(SpectacularSwaggerSplitView):
    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, NotAuthenticated):
            return redirect_to_login(self.request.get_full_path())
        return super().handle_exception(exc)
