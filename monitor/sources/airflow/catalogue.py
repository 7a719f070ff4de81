"""What changes slowly in an Airflow: its DAGs, their graphs, and its pools."""

import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from itertools import islice

from monitor.lib.refusals import Refusal
from monitor.models import DagGraph, Source
from monitor.sources.airflow import replies
from monitor.sources.airflow.client import Client, api, parsed
from monitor.sources.airflow.document import Surroundings
from monitor.sources.airflow.graph import Node
from monitor.sources.airflow.naming import DAG_CHANGED
from monitor.sources.airflow.versions import nodes_of_structure, nodes_of_tasks
from monitor.sources.airflow.zones import Reading, read_schedule
from monitor.sources.http import Forbidden, NotFound
from monitor.sources.settings import matches

POOLS_GOOD_FOR, TICKS_GOOD_FOR = 5, 3600  # seconds
MOST_TICKS = 100
OTHER_GRAPH = "Airflow no longer gives the graph of version {}, so this run is shown with the latest one."
NO_GRAPH = "Airflow no longer gives this DAG's graph."


class Catalogue:
    def __init__(self, source: Source, client: Client) -> None:
        self._source, self._client = source, client
        self._patterns, self._tags = source.options.get("dags", []), source.options.get("tags", [])
        self.dags: dict[str, replies.Dag] = {}
        self.pools: dict[str, int] = {}
        self._pools_at = float("-inf")
        self._ticks: dict[str, tuple[float, tuple[datetime, ...]]] = {}
        self._details: dict[str, replies.DagDetails] = {}
        self._graphs: dict[tuple[str, frozenset[str]], dict[str, Node]] = {}

    def refresh(self) -> list[replies.Dag]:
        """Gives the chosen DAGs that are new to us, or have changed."""
        rows = self._client.rows(api("dags"), "dags", exclude_stale="false")
        dags = {dag.dag_id: dag for dag in (parsed(replies.Dag, row) for row in rows)}
        self.refresh_pools()
        self._graphs.clear()
        before, self.dags = self.dags, dags
        return [dag for name, dag in dags.items() if dag != before.get(name) and self.chosen(name)]

    def refresh_pools(self) -> None:
        if time.monotonic() < self._pools_at + POOLS_GOOD_FOR:
            return
        with suppress(Forbidden):
            pools = [parsed(replies.Pool, row) for row in self._client.rows(api("pools"), "pools")]
            self.pools |= {pool.name: pool.slots for pool in pools}
        self._pools_at = time.monotonic()

    def chosen(self, name: str) -> bool:
        patterns, tags = self._patterns, set(self._tags)
        if not matches(patterns, name):
            return False
        return not tags or any(tag.name in tags for tag in self._dag(name).tags)

    def check_choice(self) -> None:
        if (wanted := [*self._patterns, *self._tags]) and not any(map(self.chosen, self.dags)):
            raise Refusal(f"no DAG that this user may read matches {', '.join(wanted)}")

    def surroundings(self, run: replies.DagRun, task_ids: set[str]) -> Surroundings:
        nodes: dict[str, Node] = {}
        caveat = ""
        # A run that spans versions has the last one's graph, and the tasks that only earlier ones had.
        for version in run.versions:
            found, caveat = self._graph(run.dag_id, version)
            nodes |= found
        if self._client.is_version_2:
            nodes = self._only_graph(run.dag_id, task_ids)
            caveat = DAG_CHANGED * (nodes.keys() != task_ids and bool(task_ids))
        else:
            nodes = nodes or self._latest_graph(run.dag_id)
        source, schedule = self._source, self.schedule_of(run.dag_id)
        caveat = caveat if nodes else NO_GRAPH
        return Surroundings(
            source.namespace,
            source.link,
            self._dag(run.dag_id),
            schedule,
            self.pools,
            nodes,
            caveat,
            self._client.is_version_2,
        )

    def still_holds(self, run: replies.DagRun, around: Surroundings) -> bool:
        """Without a request for its graph. The pools are shared with `around`, and so are always the same."""
        if around.is_version_2:
            has_its_graph = any(it is around.nodes for it in self._graphs.values())
        else:
            has_its_graph = bool(run.versions) and not around.caveat
        name = run.dag_id
        return has_its_graph and (around.dag, around.schedule) == (self._dag(name), self.schedule_of(name))

    def servers_zone(self, name: str) -> str | None:
        return self._details_of(name).timezone

    def schedule_of(self, name: str, likely: str | None = None) -> Reading:
        dag, zone = self._dag(name), likely or self.servers_zone(name)
        upcoming = (dag.next_dagrun_run_after,) if dag.next_dagrun_run_after else ()
        reading = read_schedule(dag.timetable_summary, upcoming, zone)
        if not reading.more_runs_would_help:
            return reading
        asked_at, ticks = self._ticks.get(name, (float("-inf"), ()))
        if time.monotonic() > asked_at + TICKS_GOOD_FOR:
            self._ticks[name] = time.monotonic(), (ticks := self._latest_ticks(name))
        return read_schedule(dag.timetable_summary, upcoming + ticks, zone)

    def _latest_ticks(self, name: str) -> tuple[datetime, ...]:
        rows = self._client.rows(
            api("dags", name, "dagRuns"), "dag_runs", run_type="scheduled", order_by="-run_after"
        )
        with suppress(NotFound):
            runs = (parsed(replies.DagRun, row) for row in islice(rows, MOST_TICKS))
            return tuple(sorted((it.run_after for it in runs if it.run_type == "scheduled"), reverse=True))
        return ()

    def _dag(self, name: str) -> replies.Dag:
        if name not in self.dags:
            try:
                self.dags[name] = parsed(replies.Dag, self._client.get(api("dags", name)))
            except NotFound:
                self.dags[name] = replies.Dag(dag_id=name, is_stale=True)
        return self.dags[name]

    def _details_of(self, name: str) -> replies.DagDetails:
        if name not in self._details:
            try:
                self._details[name] = parsed(
                    replies.DagDetails, self._client.get(api("dags", name, "details"))
                )
            except (NotFound, Forbidden):
                self._details[name] = replies.DagDetails()
        return self._details[name]

    def _graph(self, dag: str, version: replies.Version) -> tuple[dict[str, Node], str]:
        kept = DagGraph.objects.filter(version_id=version.id).first()
        # One that was kept without its trigger rules is read again, while Airflow still gives it.
        lacks_rules = kept and not any("teardown" in it for it in kept.nodes.values())
        if kept and not (lacks_rules and self._details_of(dag).latest_dag_version == version):
            return {task: Node(**node) for task, node in kept.nodes.items()}, ""
        nodes = self._latest_graph(dag)
        self._details.pop(dag, None)  # asked after the tasks, so that a version that came between shows
        latest = self._details_of(dag).latest_dag_version
        if latest is None or latest.id != version.id:
            try:
                drawn = self._client.get(
                    "/ui/structure/structure_data", dag_id=dag, version_number=version.version_number
                )
            except (NotFound, Forbidden):
                return nodes, OTHER_GRAPH.format(version.version_number)
            nodes = nodes_of_structure(parsed(replies.Structure, drawn))
        if nodes:
            kept = DagGraph(version.id, {task: asdict(node) for task, node in nodes.items()})
            DagGraph.objects.bulk_create(
                [kept], update_conflicts=True, update_fields=["nodes"], unique_fields=["version_id"]
            )
        return nodes, ""

    def _only_graph(self, dag: str, task_ids: set[str]) -> dict[str, Node]:
        """Without versions, it is read again now and then, and at once for tasks that have not been seen."""
        if (dag, key := frozenset(task_ids)) not in self._graphs:
            self._graphs[dag, key] = self._latest_graph(dag)
        return self._graphs[dag, key]

    def _latest_graph(self, dag: str) -> dict[str, Node]:
        try:
            return nodes_of_tasks(parsed(replies.Operators, self._client.get(api("dags", dag, "tasks"))))
        except NotFound:
            return {}
