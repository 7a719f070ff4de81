"""What differs between installations comes from the environment: see docs/reference/settings.md."""

import socket
from datetime import timedelta
from pathlib import Path

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from monitor.lib import assets
from monitor.lib.home import secret_key
from monitor.lib.refusals import MAX_REQUEST_BYTES
from monitor.lib.tasker_exec import home_folder
from tasker_site.cluster import Cluster
from tasker_site.database import checked_database_url, connection_settings

django_stubs_ext.monkeypatch()
env = environ.Env()

TASKER_HOME = Path(home_folder())
TASKER_STALE_AFTER = timedelta(hours=env.float("TASKER_STALE_HOURS", 24))
TASKER_METRICS_CACHE_SECONDS = env.float("TASKER_METRICS_CACHE_SECONDS", 90)
TASKER_BOTTLENECKS_CACHE_SECONDS = env.float("TASKER_BOTTLENECKS_CACHE_SECONDS", 120)
TASKER_DASHBOARD = env.bool("TASKER_DASHBOARD", True)
TASKER_LIMIT = env.int("TASKER_LIMIT", 32)
TASKER_BROKER_URL = env.str("TASKER_BROKER_URL", "")
TASKER_LEASE_SECONDS = env.float("TASKER_LEASE_SECONDS", 30)
TASKER_KEEP_DAYS = env.float("TASKER_KEEP_DAYS", 0)
TASKER_SLA_TARGET = env.float("TASKER_SLA_TARGET", 95)
TASKER_ALERT_RISK = env.float("TASKER_ALERT_RISK", 0.2)
TASKER_ALERT_START_MINUTES = env.float("TASKER_ALERT_START_MINUTES", 15)
TASKER_ALERT_SLOWER_PERCENT = env.float("TASKER_ALERT_SLOWER_PERCENT", 20)
TASKER_ALERT_DISPATCHER_MINUTES = env.float("TASKER_ALERT_DISPATCHER_MINUTES", 2)
TASKER_ALERT_SERVICE_MINUTES = env.float("TASKER_ALERT_SERVICE_MINUTES", 2)
TASKER_ALERT_STALL_MINUTES = env.float("TASKER_ALERT_STALL_MINUTES", 5)
TASKER_ALERT_BLOCKED_PERCENT = env.float("TASKER_ALERT_BLOCKED_PERCENT", 5)
TASKER_ALERT_HEALTH = env.float("TASKER_ALERT_HEALTH", 90)
TASKER_ALERT_FUNCTION_MS = env.float("TASKER_ALERT_FUNCTION_MS", 100)
TASKER_URL = env.str("TASKER_URL", "").rstrip("/")

SECRET_KEY = env.str("TASKER_SECRET_KEY", "") or secret_key(TASKER_HOME)
DEBUG = env.bool("TASKER_DEBUG", False)
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    socket.gethostname(),
    *env.list("TASKER_ALLOWED_HOSTS", default=[]),
]
if TASKER_URL:
    ALLOWED_HOSTS.append(env.url("TASKER_URL").hostname)
    CSRF_TRUSTED_ORIGINS = [TASKER_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = TASKER_URL.startswith("https:")
SECURE_HSTS_SECONDS = 365 * 86400 if SESSION_COOKIE_SECURE else 0
# Without a proxy, a client could name any address as its own, and so get round the sign-in's throttle.
TASKER_PROXY_ADDRESSES = env.list(
    "TASKER_PROXY_ADDRESSES", default=["127.0.0.1", "::1"] if TASKER_URL else []
)
SESSION_COOKIE_NAME, SESSION_ENGINE = "tasker_session", "monitor.accounts.sessions"

TASKER_PRIVATE_CLUSTER = not env.str("DATABASE_URL", "")
DATABASE_ADDRESS = env.str("DATABASE_URL", "") or Cluster(TASKER_HOME).conninfo
TASKER_DIRECT_DATABASE_URL = (
    checked_database_url(env.str("TASKER_DIRECT_DATABASE_URL", ""), "TASKER_DIRECT_DATABASE_URL")
    or DATABASE_ADDRESS
)
DATABASES = {
    "default": connection_settings(
        DATABASE_ADDRESS,
        pool_size=env.int("TASKER_POOL_SIZE", 10),
        behind_pooler=TASKER_DIRECT_DATABASE_URL != DATABASE_ADDRESS,
    )
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "tasker_site",
    "monitor.accounts",
    "monitor",
    "analytics",
    "django.contrib.admin.apps.SimpleAdminConfig",  # urls.py loads the admin, so only the web process does
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "tasker_site.guards.guard",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "monitor.accounts.middleware.ProxySignInMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "monitor.accounts.middleware.SignInRequiredMiddleware",
    "monitor.accounts.middleware.user_timezone",
    "monitor.accounts.middleware.lasting_sign_in",
    "monitor.sources.openlineage.middleware.read_your_events",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "tasker_site.urls"
ASGI_APPLICATION = "tasker_site.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [assets.DATA / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "monitor.accounts.roles.role_context",
                "monitor.dispatch.restored.paused_context",
                "monitor.views.teams.team_context",
                "analytics.views.dashboard.switched_on",
            ],
            "builtins": [
                "django.templatetags.static",
                "monitor.templatetags.console",
                "monitor.templatetags.links",
                "monitor.templatetags.fields",
            ],
        },
    }
]
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

STATIC_URL = f"/static/{assets.fingerprint()}/"
STATIC_ROOT = TASKER_HOME / STATIC_URL.strip("/")
STATICFILES_DIRS = [assets.DATA / "static", ("plotly", assets.PLOTLY)]
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.InMemoryStorage"},
    "staticfiles": {"BACKEND": "servestatic.storage.CompressedStaticFilesStorage"},
}

AUTHENTICATION_BACKENDS = ["monitor.accounts.backends.ProfileBackend"]
TASKER_PROXY_USER_HEADER = env.str("TASKER_PROXY_USER_HEADER", "")
TASKER_PROXY_SECRET = env.str("TASKER_PROXY_SECRET", "")
if TASKER_PROXY_USER_HEADER:
    if len(TASKER_PROXY_SECRET) < 20:
        raise ImproperlyConfigured(
            "TASKER_PROXY_USER_HEADER needs TASKER_PROXY_SECRET, of 20 characters or more."
            " Without it, whoever reaches this port could name any user"
        )
    AUTHENTICATION_BACKENDS.append("monitor.accounts.backends.ProxyBackend")
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
CSRF_FAILURE_VIEW = "tasker_site.guards.outdated_form"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "login"
RUN_PAGE, GRAPH_PAGE, SCENARIO_PAGE = "run", "graph", "scenario"  # the pages above it that `monitor` links to

TIME_ZONE = env.str("TASKER_TIMEZONE", "UTC")
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
DATA_UPLOAD_MAX_NUMBER_FILES = 500

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "monitor.accounts.api.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["monitor.accounts.api.ViewersReadOperatorsWrite"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "monitor.api.errors.with_refusals",
    "URL_FORMAT_OVERRIDE": None,  # `format` is an option of imports
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tasker Console API",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`. Durations are seconds; times are ISO 8601.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": REST_FRAMEWORK["DEFAULT_PERMISSION_CLASSES"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": f"{STATIC_URL}icon.svg",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "ENUM_NAME_OVERRIDES": {
        "RunState": "monitor.api.serializers.RUN_STATE_CHOICES",
        "TaskState": "monitor.api.serializers.TASK_STATE_CHOICES",
    },
}

# Django's default sends errors nowhere once DEBUG is off.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {message}", "style": "{"}},
    "filters": {"outage": {"()": lambda: import_string("tasker_site.guards.without_outage_tracebacks")}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outage"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Apprise's warnings may quote a URL with its secret.
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "apprise": {"propagate": False},
        "psycopg.pool": {"level": "ERROR"},
    },
}
