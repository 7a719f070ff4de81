"""A diamond, a retry, a failure, a limit, a mapped task, a subflow and a run that another triggers."""

import time

from prefect import flow, serve, task
from prefect.concurrency.sync import concurrency
from prefect.deployments import run_deployment
from prefect.runtime import task_run
from prefect.schedules import Cron


@task(log_prints=True)
def extract():
    print("reading orders")
    return ["rows"]


@task(tags=["dwh"])
def left(rows):
    time.sleep(6)
    return ["left"]


@task(tags=["dwh"])
def right(rows):
    time.sleep(6)
    return ["right"]


@task(retries=2, retry_delay_seconds=1, log_prints=True)
def flaky(one, other):
    print(f"try {task_run.run_count}")
    if task_run.run_count == 1:
        raise ConnectionError("the vendor's server went away")
    return one + other


@task
def split(rows):
    return ["east", "west", "north"]


@task
def part(region):
    with concurrency("api"):
        time.sleep(2)
    return [region]


@task
def publish(one, parts, broken):
    if broken:
        raise ValueError("the totals do not add up")
    return ["published"]


@task
def announce(rows):
    pass


@task
def count():
    time.sleep(1)


@flow
def audit():
    count()


@flow
def nightly(broken: bool = False):
    rows = extract.submit()
    diamond = flaky.submit(left.submit(rows), right.submit(rows))
    announce.submit(publish.submit(diamond, part.map(split.submit(rows)), broken)).result()
    audit()
    run_deployment("mail/mail", timeout=0)


@task(tags=["dwh"])
def vacuum():
    time.sleep(12)


@flow
def hog():
    vacuum()


@flow
def mail():
    count()


if __name__ == "__main__":
    serve(
        nightly.to_deployment(
            "berlin", schedule=Cron("30 2 * * *", timezone="Europe/Berlin"), tags=["sales"]
        ),
        hog.to_deployment("hog", concurrency_limit=1),
        mail.to_deployment("mail"),
    )
