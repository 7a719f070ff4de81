"""What changes slowly in a Prefect: its flows, and their deployments with their schedules."""

from datetime import datetime

from monitor.sources.prefect.client import Client, any_of
from monitor.sources.prefect.replies import Deployment, Flow, FlowRun
from monitor.sources.whole_runs import Timetable


class Catalogue:
    def __init__(self, client: Client) -> None:
        self._client, self._flows = client, dict[str, str]()
        self._deployments: dict[str, Deployment | None] = {}

    def refresh(self) -> dict[str, Timetable]:
        if not self._flows:
            self._client.check_version()
        self._flows = {it.id: it.name for it in self._client.each(Flow, "flows", sort="CREATED_DESC")}
        deployments = list(self._client.each(Deployment, "deployments", sort="CREATED_DESC"))
        self._deployments = {it.id: it for it in deployments}
        on = [it for it in deployments if not it.paused and any(one.active for one in it.schedules)]
        upcoming = self._next_runs({it.id for it in on})
        return {
            self._name(it.flow_id, it): Timetable.of(
                [
                    (rule.cron if rule.day_or else None, rule.timezone)
                    for one in it.schedules
                    if one.active
                    for rule in [one.schedule]
                ],
                upcoming.get(it.id),
            )
            for it in on
        }

    def name_of(self, run: FlowRun) -> str:
        return self._name(run.flow_id, self.deployment_of(run))

    def flow_of(self, flow_id: str) -> str:
        if flow_id not in self._flows:
            found = self._client.each(Flow, "flows", flows={"id": any_of([flow_id])})
            self._flows[flow_id] = next((it.name for it in found), flow_id)
        return self._flows[flow_id]

    def deployment_of(self, run: FlowRun) -> Deployment | None:
        if (wanted := run.deployment_id) and wanted not in self._deployments:
            found = self._client.each(Deployment, "deployments", deployments={"id": any_of([wanted])})
            self._deployments[wanted] = next(found, None)
        return self._deployments.get(wanted or "")

    def _name(self, flow_id: str, deployment: Deployment | None) -> str:
        """Each deployment has a schedule and parameters of its own, and so a history of its own."""
        flow = self.flow_of(flow_id)
        return f"{flow}.{deployment.name}" if deployment and deployment.name != flow else flow

    def _next_runs(self, deployments: set[str]) -> dict[str, datetime]:
        """Prefect keeps the next few as runs."""
        wanted = {
            "state": {"type": any_of(["SCHEDULED"])},
            "expected_start_time": {"after_": self._client.clock},
        }
        runs = self._client.each(FlowRun, "flow_runs", flow_runs=wanted, sort="EXPECTED_START_TIME_ASC")
        found: dict[str, datetime] = {}
        while len(found) < len(deployments) and (run := next(runs, None)):
            if run.auto_scheduled and run.deployment_id in deployments:
                found.setdefault(run.deployment_id, run.due_at)
        return found
