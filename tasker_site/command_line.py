"""Runs a command of the console, with its database ready."""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import ManagementUtility, get_commands, load_command_class
from django.db import OperationalError

from monitor.lib import cache
from monitor.lib.refusals import Refusal
from monitor.lib.terminal import printable
from tasker_site.cluster import ClusterError
from tasker_site.database import database

OUR_COMMANDS = (
    "demo",
    "serve",
    "import",
    "sync",
    "exec",
    "apply",
    "run",
    "cancel",
    "retire",
    "dispatch",
    "background",
    "worker",
    "runs",
    "explain",
    "whatif",
    "advise",
    "compare",
    "backtest",
    "sla",
    "export",
    "remove",
    "sample",
    "token",
    "backup",
    "restore",
    "resume",
    "prune",
    "join-dbt",
)
# `sample` opens it itself, unless it sends to a console elsewhere.
WITHOUT_DATABASE = {
    "sample",
    "help",
    "version",
    "check",
    "collectstatic",
    "findstatic",
    "diffsettings",
    "spectacular",
}
STORING_RUNS, RECORDING_SECONDS = {"import", "sync", "remove", "collect", "join-dbt"}, 5
# They load a run and keep it to their end, so the collector would take a fifth of their time to find nothing.
OF_ONE_RUN = {"explain", "whatif"}
OF_ANY_RELEASE = {"backup", "restore", "dbshell", "showmigrations"}
WITHOUT_MIGRATING = {"migrate", "makemigrations", "sqlmigrate", *OF_ANY_RELEASE}


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tasker_site.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    # Leave by an exception, so that the private cluster is stopped on the way out.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    atexit.register(_leave_the_memory_to_the_system)
    try:
        _dispatch(["tasker", *sys.argv[1:]])
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OperationalError as error:
        sys.exit(f"tasker: cannot use the database: {error}")
    except (Refusal, ClusterError, ImproperlyConfigured, OSError) as error:
        sys.exit(f"tasker: {printable(str(error))}")


def _dispatch(argv: list[str]) -> None:
    if argv[1:] in (["--version"], ["version"]):
        print(version("tasker-console"))
        return
    if is_help := argv[1:2] in ([], ["help"]) or bool({"--help", "-h"} & set(argv)):
        os.environ["TASKER_SECRET_KEY"] = os.urandom(32).hex()  # or the settings would store one
    django.setup()
    if argv[1:] in ([], ["help"], ["--help"], ["-h"]):
        print(_help())
    elif is_help or argv[1] in WITHOUT_DATABASE or argv[1] not in get_commands():
        _collect_garbage_from_now_on()
        ManagementUtility(argv).execute()
    else:
        command = load_command_class(get_commands()[argv[1]], argv[1])
        if argv[1] not in OF_ONE_RUN:
            _collect_garbage_from_now_on()
        with database(migrate=argv[1] not in WITHOUT_MIGRATING, any_release=argv[1] in OF_ANY_RELEASE):
            has_collected = argv[1] not in WITHOUT_MIGRATING and _collect_reports()
            # Not through ManagementUtility, which would start Django's own reloader for `runserver`.
            command.run_from_argv(argv)
            has_collected |= argv[1] == "run" and _collect_reports()
            # SQL may read their deliveries next, with no server to make them.
            if argv[1] in STORING_RUNS or has_collected:
                import_module("analytics.sla.keeper").bring_up_to_date(RECORDING_SECONDS)


def _leave_the_memory_to_the_system() -> None:
    """It frees a large run sooner than Python would. What a frozen cycle refers to is never freed."""
    cycle: list[object] = [*vars(cache).values()]
    cycle.append(cycle)
    gc.freeze()


def _collect_garbage_from_now_on() -> None:
    gc.freeze()
    gc.enable()


def _collect_reports() -> bool:
    """Of the jobs that `tasker exec` has run here while no server did."""
    if is_any := any(Path(settings.TASKER_HOME, "reports").glob("*.json")):
        import_module("monitor.sources.commands.folding").collect_and_fold()
    return is_any


def _help() -> str:
    commands = get_commands()
    ours = [f"  {name:12}{load_command_class(commands[name], name).help}" for name in OUR_COMMANDS]
    return "\n".join(
        [
            "Usage: tasker COMMAND [OPTIONS]\n",
            *ours,
            "\n`tasker COMMAND --help` gives the options. Django's commands work too, such as",
            "changepassword, createsuperuser, dbshell and runserver; `tasker help --commands` lists them.",
        ]
    )
