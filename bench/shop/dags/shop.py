"""ingest, by an asset to transform (dbt), by a trigger to publish, by a sensor to reporting."""

import json
from datetime import datetime
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, task

PLAN = json.loads(Path(__file__).with_name("plan.json").read_text())
RAW = Asset("raw_orders", uri="x-shop://raw/orders")


def dag(name, schedule, owner, **more):
    more |= {"start_date": datetime.fromisoformat(PLAN["start"])} if schedule == PLAN["cron"] else {}
    return DAG(name, schedule=schedule, default_args={"owner": owner}, is_paused_upon_creation=False, **more)


def sh(name, command):
    return BashOperator(task_id=name, bash_command=f'. "$AIRFLOW_HOME/settings.sh"; {command}')


with dag("ingest", PLAN["cron"], "ingest"):

    @task(outlets=[RAW])
    def land(outlet_events=None, logical_date=None):
        outlet_events[RAW].extra = {"slot": logical_date.isoformat()}

    [sh("extract_orders", "sleep $ORDERS_SECONDS"), sh("extract_customers", "sleep 1")] >> land()

with dag("transform", [RAW], "analytics", max_active_runs=1):
    build = BashOperator(
        task_id="dbt_build",
        bash_command='sh "$AIRFLOW_HOME/build.sh" ',
        append_env=True,
        env={
            "OPENLINEAGE_PARENT_ID": "{{ macros.OpenLineageProviderPlugin.lineage_parent_id(ti) }}",
            "DBT_ENV_CUSTOM_ENV_airflow_dag_id": "{{ dag.dag_id }}",
            "DBT_ENV_CUSTOM_ENV_airflow_run_id": "{{ run_id }}",
            "DBT_ENV_CUSTOM_ENV_airflow_task_id": "{{ task.task_id }}",
            "DBT_ENV_CUSTOM_ENV_airflow_try": "{{ ti.try_number }}",
        },
    )
    build >> TriggerDagRunOperator(
        task_id="trigger_publish",
        trigger_dag_id="publish",
        logical_date="{{ (triggering_asset_events.values() | first | last).extra['slot'] }}",
    )

with dag("publish", None, "analytics"):
    sh("export_marts", "sleep 1")

with dag("reporting", PLAN["cron"], "finance"):
    wait = ExternalTaskSensor(
        task_id="wait_for_publish",
        external_dag_id="publish",
        external_task_id="export_marts",
        poke_interval=2,
        timeout=240,
    )
    wait >> sh("build_report", "sleep 1") >> sh("send_report", "sleep 0.5")
