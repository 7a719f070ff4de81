"""What changes slowly in a Dagster: its jobs, their schedules and owners, and its pools."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from monitor.sources.dagster import queries, replies
from monitor.sources.dagster.client import Client
from monitor.sources.whole_runs import Timetable

IMPLICIT_JOB = "__ASSET_JOB"  # of assets that are materialized without a job of their own
MOST_NAMED = 2


class Catalogue:
    def __init__(self, client: Client) -> None:
        self._client, self._twins = client, set[str]()
        self.workspace, self._scenarios = replies.Workspace(), set[str]()
        self.pools_of = lru_cache(1000)(self._pools_of)

    @property
    def broken_locations(self) -> list[str]:
        return self.workspace.broken_locations

    def refresh(self, scenarios: Iterable[str]) -> dict[str, Timetable]:
        """`scenarios` are those that are stored, which keep their names."""
        self.workspace = self._client.parsed(replies.Workspace, self._client.ask(queries.WORKSPACE))
        self._scenarios = set(scenarios)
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
        """A part of a job that someone has chosen is no run of the whole, and meets none of its deadlines."""
        assets = sorted("/".join(it.path) for it in run.assetSelection or ())
        schedule = run.tag.get("dagster/schedule_name")
        name = self._name(
            run.jobName, run.location, schedule or (f"assets {_some(assets)}" if assets else "asset checks")
        )
        whole = {
            "/".join(it.assetKey.path)
            for it in (self._assets(run) if assets else ())
            if it.assetKey and run.jobName in it.jobNames
        }
        part = [it for it in run.solidSelection or () if it != "*"] or (assets if set(assets) < whole else [])
        is_named_so = schedule or run.jobName.startswith(IMPLICIT_JOB)
        return f"{name} (only {_some(sorted(part))})" if part and not is_named_so else name

    def limit_of(self, pool: str) -> int | None:
        """None too where a pool limits whole runs, and not steps."""
        instance = self.workspace.instance
        settings = instance.poolConfig or replies.PoolSettings()
        own = next((it.limit for it in instance.concurrencyLimits if it.concurrencyKey == pool), None)
        return None if settings.poolGranularity == "run" else own or settings.defaultPoolLimit

    def groups_of(self, run: replies.Run) -> dict[str, str]:
        """By step. One step may make the assets of several groups."""
        found = defaultdict(set)
        for asset in self._selected(run):
            for step in asset.opNames:
                found[step].add(asset.groupName or "")
        return {step: groups.pop() for step, groups in found.items() if len(groups) == 1}

    def owners_of(self, run: replies.Run, steps: Collection[str]) -> list[str]:
        jobs = (job for it in self._repositories(run.location) for job in it.pipelines)
        owners = [owner for it in jobs if it.name == run.jobName for owner in it.owners]
        owners += [
            one for it in self._selected(run) if any(op in steps for op in it.opNames) for one in it.owners
        ]
        return list(map(str, owners))

    def _assets(self, run: replies.Run) -> list[replies.Asset]:
        return [one for it in self._repositories(run.location) for one in it.assetNodes]

    def _selected(self, run: replies.Run) -> list[replies.Asset]:
        chosen = {tuple(it.path) for it in run.assetSelection or ()}
        return [
            it
            for it in self._assets(run)
            if not (chosen and it.assetKey) or tuple(it.assetKey.path) in chosen
        ]

    def watched_by(self, sensor: str, location: str) -> list[replies.Key]:
        sensors = (one for it in self._repositories(location) for one in it.sensors if one.name == sensor)
        return [key for it in sensors for key in it.metadata.assetKeys or ()]

    def _name(self, job: str, location: str, if_implicit: str) -> str:
        if job.startswith(IMPLICIT_JOB):
            return if_implicit
        full = f"{job} ({location})"
        return full if job in self._twins or full in self._scenarios else job

    def _repositories(self, location: str = "") -> list[replies.Repository]:
        return [it for it in self.workspace.repositoriesOrError.nodes if location in ("", it.location.name)]

    def _pools_of(self, snapshot: str | None) -> dict[str, str]:
        """By op, as the job was when the run began."""
        found = (
            self._client.ask(queries.POOLS, snapshot=snapshot)["pipelineSnapshotOrError"] if snapshot else {}
        )
        pools = {
            it["handleID"]: it["solid"]["definition"].get("pool") for it in found.get("solidHandles", ())
        }
        return {op: pool for op, pool in pools.items() if pool}


def _some(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more} more" * (more > 0)
