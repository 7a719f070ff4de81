"""Every source. A file goes to the first whose reader recognises it."""

from monitor.models import Run
from monitor.sources.airflow.source import AIRFLOW
from monitor.sources.commands.source import COMMANDS
from monitor.sources.csv.source import CSV
from monitor.sources.dagster.source import DAGSTER
from monitor.sources.dbt.source import DBT
from monitor.sources.logs import Logs
from monitor.sources.openlineage.source import OPENLINEAGE
from monitor.sources.prefect.source import PREFECT
from monitor.sources.run_documents.source import RUN_DOCUMENTS

SOURCES = {it.name: it for it in (AIRFLOW, DAGSTER, PREFECT, DBT, COMMANDS, OPENLINEAGE, RUN_DOCUMENTS, CSV)}

READERS = {name: it.reader for name, it in SOURCES.items() if it.reader}
FOLLOWERS = {name: it.follower for name, it in SOURCES.items() if it.follower}


def logs_of(run: Run) -> Logs | None:
    return next((it.logs for it in SOURCES.values() if it.logs and it.logs.are_kept_of(run)), None)
