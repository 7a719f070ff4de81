"""A diamond, a retry, a failure, a pool, a dynamic step, and runs that others trigger."""

import time

import dagster as dg


@dg.op
def extract():
    print("reading orders")
    return 1


@dg.op(pool="dwh")
def left(rows):
    time.sleep(8)
    return rows


@dg.op(pool="dwh")
def right(rows):
    time.sleep(8)
    return rows


@dg.op(retry_policy=dg.RetryPolicy(max_retries=2, delay=1))
def flaky(context: dg.OpExecutionContext, one, other):
    print(f"try {context.retry_number + 1}")
    if not context.retry_number:
        raise ConnectionError("the vendor's server went away")
    return one + other


@dg.op(out=dg.DynamicOut())
def split(rows):
    for region in "east", "west":
        yield dg.DynamicOutput(rows, region)


@dg.op
def part(rows):
    return rows


@dg.op
def check(rows):
    return rows


@dg.op
def total(parts):
    return sum(parts)


@dg.graph
def regions(rows):
    return total(split(rows).map(part).map(check).collect())


@dg.op
def publish(context: dg.OpExecutionContext, one, other):
    if context.run.tags.get("broken") and not context.run.parent_run_id:
        raise ValueError("the totals do not add up")
    return one


@dg.op
def announce(rows):
    pass


@dg.job(tags={"domain": "sales"}, owners=["team:data"])
def nightly():
    rows = extract()
    announce(publish(flaky(left(rows), right(rows)), regions(rows)))


@dg.op(pool="dwh")
def vacuum():
    time.sleep(15)


@dg.job
def hog():
    vacuum()


@dg.asset(group_name="marts", owners=["team:finance"])
def orders():
    return 1


@dg.asset(group_name="marts")
def revenue(orders):
    return orders


@dg.op
def send():
    pass


@dg.job
def mail():
    send()


marts = dg.define_asset_job("marts", [orders, revenue])
ON = {"minimum_interval_seconds": 3, "default_status": dg.DefaultSensorStatus.RUNNING}


@dg.run_status_sensor(
    run_status=dg.DagsterRunStatus.SUCCESS, monitored_jobs=[nightly], request_job=marts, **ON
)
def after_nightly():
    return dg.RunRequest()


@dg.asset_sensor(asset_key=dg.AssetKey("revenue"), job=mail, **ON)
def on_revenue():
    return dg.RunRequest()


def schedule(job, cron):
    return dg.ScheduleDefinition(
        job=job,
        cron_schedule=cron,
        execution_timezone="Europe/Berlin",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


@dg.job(executor_def=dg.in_process_executor)
def heartbeat():
    send()


defs = dg.Definitions(
    assets=[orders, revenue],
    jobs=[nightly, hog, marts, mail, heartbeat],
    sensors=[after_nightly, on_revenue],
    schedules=[schedule(nightly, "30 2 29 2 *"), schedule(heartbeat, "*/2 * * * *")],
)
