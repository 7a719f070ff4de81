"""What changes slowly in a Dagster: its jobs, their schedules and owners, and its pools."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache

from monitor.sources.dagster import queries, replies
from monitor.sources.dagster.client import Client
from monitor.sources.whole_runs import Timetable

IMPLICIT_JOB = "__ASSET_JOB"  # of assets that are materialized without a job of their own
MOST_ASSETS_NAMED = 2


class Catalogue:
    def __init__(self, client: Client) -> None:
        self._client, self._workspace, self._twins = client, replies.Workspace(), set[str]()
        self.pools_of = lru_cache(1000)(self._pools_of)

    def refresh(self) -> dict[str, Timetable]:
        self._workspace = self._client.parsed(replies.Workspace, self._client.ask(queries.WORKSPACE))
        jobs = Counter(job.name for it in self._repositories() for job in it.pipelines)
        self._twins = {name for name, locations in jobs.items() if locations > 1}
        found = defaultdict(list)
        for it in self._repositories():
            for schedule in (one for one in it.schedules if one.scheduleState.status == "RUNNING"):
                found[self._name(schedule.pipelineName, it.location.name, schedule.name)].append(schedule)
        return {
            name: Timetable.of(
                [(it.cronSchedule, it.executionTimezone) for it in its],
                min((tick.timestamp for it in its for tick in it.futureTicks.results), default=None),
            )
            for name, its in found.items()
        }

    def name_of(self, run: replies.Run) -> str:
        assets = sorted("/".join(it.path) for it in run.assetSelection or ())
        more = f" and {len(assets) - MOST_ASSETS_NAMED} more" * (len(assets) > MOST_ASSETS_NAMED)
        what = run.tag.get("dagster/schedule_name") or f"assets {', '.join(assets[:MOST_ASSETS_NAMED])}{more}"
        return self._name(run.jobName, run.location, what.strip())

    def limit_of(self, pool: str) -> int | None:
        """None too where a pool limits whole runs, and not steps."""
        instance = self._workspace.instance
        settings = instance.poolConfig or replies.PoolSettings()
        own = next((it.limit for it in instance.concurrencyLimits if it.concurrencyKey == pool), None)
        return None if settings.poolGranularity == "run" else own or settings.defaultPoolLimit

    def assets_of(self, run: replies.Run) -> dict[str, replies.Asset]:
        """By the name of the step that makes each."""
        assets = (one for it in self._repositories(run.location) for one in it.assetNodes)
        return {step: asset for asset in assets for step in asset.opNames}

    def owners_of(self, run: replies.Run, steps: Collection[str]) -> list[str]:
        jobs = [
            job for it in self._repositories(run.location) for job in it.pipelines if job.name == run.jobName
        ]
        assets = [asset for step, asset in self.assets_of(run).items() if step in steps]
        return [str(owner) for it in (*jobs, *assets) for owner in it.owners]  # type: ignore[attr-defined]

    def watched_by(self, sensor: str, location: str) -> list[replies.Key]:
        sensors = (one for it in self._repositories(location) for one in it.sensors if one.name == sensor)
        return [key for it in sensors for key in it.metadata.assetKeys or ()]

    def _name(self, job: str, location: str, if_implicit: str) -> str:
        if job.startswith(IMPLICIT_JOB):
            return if_implicit
        return f"{job} ({location})" if job in self._twins else job

    def _repositories(self, location: str | None = None) -> list[replies.Repository]:
        return [
            it for it in self._workspace.repositoriesOrError.nodes if location in (None, it.location.name)
        ]

    def _pools_of(self, snapshot: str | None) -> dict[str, str]:
        """By op, as the job was when the run began."""
        found = (
            self._client.ask(queries.POOLS, snapshot=snapshot)["pipelineSnapshotOrError"] if snapshot else {}
        )
        pools = {
            it["handleID"]: it["solid"]["definition"].get("pool") for it in found.get("solidHandles", ())
        }
        return {op: pool for op, pool in pools.items() if pool}
