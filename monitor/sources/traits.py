"""What the analyses know of every source. It is apart from the registry, so they load no reader or client."""

from monitor.analysis.traits import Traits
from monitor.models import Run
from monitor.sources.airflow import traits as airflow
from monitor.sources.commands import traits as commands
from monitor.sources.csv import traits as csv
from monitor.sources.dagster import traits as dagster
from monitor.sources.dbt import traits as dbt
from monitor.sources.openlineage import traits as openlineage
from monitor.sources.prefect import traits as prefect

OUR_OWN = "tasker"  # the `source_system` of the runs that this console dispatches
TRAITS = {
    OUR_OWN: Traits(order="dispatcher"),
    **airflow.TRAITS,
    **commands.TRAITS,
    **csv.TRAITS,
    **dagster.TRAITS,
    **dbt.TRAITS,
    **openlineage.TRAITS,
    **prefect.TRAITS,
}


def traits_of(run: Run) -> Traits:
    return TRAITS.get(OUR_OWN if run.dispatched else run.source_system or "") or Traits()
