"""The links that DAGs declare by being scheduled on assets, so that they are known before any run."""

import time
from collections.abc import Collection

from monitor.lib.refusals import Refusal
from monitor.models import Scenario
from monitor.sources.airflow.catalogue import Catalogue
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.declaring import Link, restate
from monitor.sources.airflow.replies import Asset
from monitor.sources.base import NotSignedIn

GOOD_FOR = 600  # seconds


class AssetLinks:
    def __init__(self, namespace: str, client: Client, catalogue: Catalogue) -> None:
        self._namespace, self._client, self._catalogue = namespace, client, catalogue
        self._consumers: set[str] = set()
        self._producers: dict[str, set[tuple[str, str]]] | None = {}  # None while Airflow does not tell
        self._without_a_scenario: set[str] = set()
        self._read_at = float("-inf")

    def refresh(self) -> None:
        chosen = {name: it for name, it in self._catalogue.dags.items() if self._catalogue.chosen(name)}
        consumers = {name for name, it in chosen.items() if it.is_scheduled_on_assets}
        if consumers != self._consumers or time.monotonic() > self._read_at + GOOD_FOR:
            self._producers = self._read(consumers) if consumers else {}
            self._consumers, self._read_at = consumers, time.monotonic()
            self._without_a_scenario = set(consumers)
            self._state(chosen)

    def state_of(self, dag: str) -> None:
        """A DAG has no scenario until its first run is stored."""
        if dag in self._without_a_scenario:
            self._state([dag])

    def _read(self, consumers: set[str]) -> dict[str, set[tuple[str, str]]] | None:
        found: dict[str, set[tuple[str, str]]] = {name: set() for name in consumers}
        try:
            for asset in (parsed(Asset, row) for row in self._client.rows(api("assets"), "assets")):
                for name in consumers.intersection(it.dag_id for it in asset.scheduled_dags):
                    found[name].update((it.dag_id, it.task_id) for it in asset.producing_tasks)
        except NotSignedIn:
            raise
        except Refusal:
            return None
        return found

    def _state(self, dags: Collection[str]) -> None:
        if self._producers is None:
            return
        namespace = self._namespace
        ids = dict(Scenario.objects.filter(namespace=namespace, name__in=dags).values_list("name", "id"))
        self._without_a_scenario -= ids.keys()
        wanted = {
            Link(scenario_id, namespace, dag, task, namespace, name, "")
            for name, scenario_id in ids.items()
            for dag, task in self._producers.get(name, ())
        }
        restate(ids.values(), wanted, origin="source", kind="trigger")
