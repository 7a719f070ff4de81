"""What is easily mirrored wrongly: mapped groups, an empty expansion, a deferral, a skip, a shared pool."""

import time
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.sdk import DAG, task, task_group

with DAG("awkward", schedule=None, tags=["odd"], default_args={"owner": "reporting"}):

    @task
    def regions():
        return [1, 4]

    @task
    def nothing():
        return []

    @task
    def render(seconds):
        time.sleep(seconds)
        return seconds

    @task
    def send(seconds):
        time.sleep(1)

    @task_group
    def report(seconds):
        return send(render(seconds))

    deferred = TimeDeltaSensor(task_id="deferred", delta=timedelta(seconds=20), deferrable=True)
    skips_itself = BashOperator(task_id="skips_itself", bash_command="sleep 1; exit 99")
    post = BashOperator(task_id="post", bash_command="sleep 1", pool="ledger", trigger_rule="none_failed")
    [report.expand(seconds=regions()), send.override(task_id="none").expand(seconds=nothing())] >> post
    [deferred, skips_itself] >> post

with DAG("hog", schedule="30 1 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), max_active_tasks=1):
    BashOperator(task_id="reindex", bash_command="sleep 40", pool="ledger", pool_slots=2, priority_weight=9)
    BashOperator(task_id="vacuum", bash_command="sleep 1")
