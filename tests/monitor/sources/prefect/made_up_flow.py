"""A Prefect with one flow run, to which random things happen."""

from datetime import UTC, datetime, timedelta

from monitor.sources.prefect.limits import ACQUIRED, RELEASED
from tests.schedulers import Prefect

BEGAN = datetime(2027, 1, 1, tzinfo=UTC)
RUN = "run"


class MadeUpFlow(Prefect):
    def begin(self, dice):
        self.dice, self.now, self.password = dice, BEGAN, None
        self.data = {it: [] for it in ("deployments", "flow_runs", "task_runs", "events", "logs")}
        self.data |= {
            "states": {},
            "flows": [{"id": it, "name": it, "created": str(BEGAN)} for it in ("main", "child")],
        }
        self.tasks = self.data["task_runs"]
        self.run = self._add("flow_runs", RUN, flow_id="main")
        self._set(self.run, "RUNNING")

    def step(self):
        self.now += timedelta(seconds=self.dice.choice([0.5, 2, 6]))
        going = [it for it in self.tasks if not it["end_time"]]
        kind = self.dice.choices(["call", "task", "limit", "flow"], [8, 12 * bool(going), 3 * bool(going), 1])
        match kind[0]:
            case "call":
                self.call(self.dice.choice("aaaabc"), **self._oddities())
            case "task":
                self._move(self.dice.choice(going))
            case "limit":
                self._use_limit(self.dice.choice(going))
            case "flow":
                self._set(self.run, self.dice.choice(["PAUSED", "PAUSED", "SCHEDULED"]))
                self._set(self.run, "RUNNING")

    def call(self, function, state="RUNNING", **more):
        facts = {"name": f"{function}-abc", "task_key": function, "dynamic_key": "abc", "flow_run_id": RUN}
        facts["flow_run_run_count"] = self.run["run_count"]
        self._set(self._add("task_runs", f"t{len(self.tasks):03}", **facts | more), state)

    def _oddities(self):
        """A row may name a task that Prefect lists only later, though that was called at the same time."""
        dice, ids, following = self.dice, [it["id"] for it in self.tasks], f"t{len(self.tasks) + 1:03}"
        if self.tasks and f"t{len(ids):03}" in str((last := self.tasks[-1]).get("task_inputs")):
            return {"expected_start_time": last["expected_start_time"]}
        inputs = {"x": [{"id": it} for it in [*ids, following] if dice.random() < 0.12]}
        odd = {
            "name": dice.choice(["north", "south", f"n{len(ids)}"]),
            "expected_start_time": str(self.now - timedelta(seconds=3)),
            "task_inputs": inputs | {"__parents__": [{"id": dice.choice([*ids, following])}]},
            "state": "PENDING",
            "child": f"c{len(ids)}",
        }
        return {"task_inputs": inputs} | {key: it for key, it in odd.items() if dice.random() < 0.12}

    def _move(self, task):
        if task["state"]["type"] != "RUNNING":
            return self._set(task, "RUNNING")
        child = next((it for it in self.data["flow_runs"] if it["id"] == task.get("child")), None)
        if "child" in task and not child:
            facts = {"parent_task_run_id": task["id"], "deployment_id": self.dice.choice([None, "d"])}
            return self._set(self._add("flow_runs", task["child"], flow_id="child", **facts), "RUNNING")
        kind = self.dice.choice(["COMPLETED"] * 5 + ["FAILED", "SCHEDULED"])
        return self._set(child if child and not child["end_time"] else task, kind)

    def _use_limit(self, task):
        limit = self.dice.choice(["tag:dwh", "api"])
        resource = {"prefect.resource.id": limit, "prefect.resource.name": limit, "limit": 1}
        ids = f"prefect.task-run.{task['id']}", f"prefect.flow-run.{RUN}"
        self._tell(self.dice.choice([ACQUIRED, ACQUIRED, RELEASED]), resource | {"slots-acquired": 1}, ids)

    def _add(self, what, key, **more):
        times = {"created": str(self.now), "expected_start_time": str(self.now)}
        blank = dict.fromkeys(("start_time", "end_time", "parent_task_run_id"))
        self.data[what].append({"id": key, "name": key, "run_count": 0} | times | blank | more)
        self.data["states"][key] = []
        return self.data[what][-1]

    def _set(self, row, kind):
        was, now = row.get("state", {}).get("type"), str(self.now)
        details = {"child_flow_run_id": row.get("child")}
        row["state"] = {"type": kind, "timestamp": now, "message": "so it is", "state_details": details}
        self.data["states"][row["id"]].append(row["state"])
        if kind == "RUNNING" and was != "PAUSED":
            row |= {"start_time": row["start_time"] or now, "run_count": row["run_count"] + 1}
        row["end_time"] = now if kind in ("COMPLETED", "FAILED") else None
        what = "prefect.task-run" if "task_key" in row else "prefect.flow-run"
        related = [f"prefect.flow-run.{RUN}"] * ("task_key" in row)
        self._tell(f"{what}.{kind}", {"prefect.resource.id": f"{what}.{row['id']}"}, related)

    def _tell(self, name, resource, ids):
        related = [{"prefect.resource.id": it} for it in ids]
        told = {"event": name, "occurred": str(self.now), "resource": resource, "related": related}
        self.data["events"].append(told | {"id": str(len(self.data["events"]))})
