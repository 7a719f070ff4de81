"""For Airflow 2 and 3: a diamond, a retry, a failure, a pool, a mapped task, and DAGs that others trigger."""

from datetime import timedelta

import airflow
import pendulum

if airflow.__version__.startswith("2"):
    from airflow import DAG
    from airflow import Dataset as Asset
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
else:
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset, task

ORDERS = Asset("demo://orders/")
NIGHTLY = {"schedule": "30 2 * * *", "start_date": pendulum.datetime(2026, 1, 1, tz="Europe/Berlin")}
ON = {"catchup": False, "is_paused_upon_creation": True}


@task(retries=2, retry_delay=timedelta(seconds=2))
def flaky(ti=None):
    if ti.try_number == 1:
        raise ConnectionError("the vendor's server went away")


@task
def split():
    return ["east", "west"]


@task
def part(region):
    return region


with DAG("nightly", tags=["sales"], default_args={"owner": "data"}, **NIGHTLY, **ON):
    extract = BashOperator(task_id="extract", bash_command="echo reading orders")
    loads = [BashOperator(task_id=it, bash_command="sleep 6", pool="dwh") for it in ("left", "right")]
    check = "{% if dag_run.conf.broken is defined %}echo 'ERROR: the totals do not add up'; exit 1{% endif %}"
    publish = BashOperator(task_id="publish", bash_command=f"true; {check}", outlets=[ORDERS])
    extract >> loads >> flaky() >> publish >> TriggerDagRunOperator(task_id="announce", trigger_dag_id="mail")
    extract >> (regions := split())
    part.expand(region=regions) >> publish

with DAG("audit", **NIGHTLY, **ON):
    ExternalTaskSensor(task_id="wait", external_dag_id="nightly", external_task_id="publish", poke_interval=3)

for name, schedule in ("mail", None), ("marts", [ORDERS]):
    with DAG(name, schedule=schedule, start_date=NIGHTLY["start_date"], **ON):
        BashOperator(task_id="send", bash_command="true")
