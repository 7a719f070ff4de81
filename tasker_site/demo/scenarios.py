"""The example scenarios. Each shows another way for a run to be late."""

from dataclasses import dataclass, field, replace
from datetime import date


@dataclass(frozen=True)
class Job:
    name: str
    minutes: float
    after: tuple[str, ...] = ()
    group: str = ""
    connection: str = ""
    failure: str = ""  # the message with which it sometimes fails; each # stands for a number
    fails: float = 0  # the chance of that, for each try
    warning: str = ""
    fails_once: bool = False
    sensor: bool = False


@dataclass(frozen=True)
class Example:
    name: str
    jobs: list[Job]
    limit: int
    connections: dict[str, int] = field(default_factory=dict)
    retry_limit: int = 3
    backoff_seconds: int = 120
    version: str = ""
    pace: float = 1
    milestones: list[tuple[str, str, int]] = field(default_factory=list)  # a task, due so many minutes in
    scheduled: bool = True
    owner: str = "data-platform"
    late_minutes: float = 0  # of its start
    room: int = 1000  # beyond this many at once, its tasks slow each other down


def warehouse(days_ago: int, day: date) -> Example:
    """A plateau at its connection, quiet weekends, and a release that made one task slower."""
    released = days_ago < 17
    sources = {"orders": 11, "customers": 5, "products": 3, "payments": 8, "clickstream": 17, "fx_rates": 1.5}
    jobs = [
        Job("reindex", 31, group="upkeep", connection="dwh"),
        Job("vacuum", 19, group="upkeep", connection="dwh"),
    ]
    for source, minutes in sources.items():
        flaky = {"clickstream": "Connection reset by peer after # rows"}.get(source, "")
        jobs += [
            Job(f"extract_{source}", minutes, group="extract", failure=flaky, fails=0.4 if flaky else 0),
            Job(f"load_{source}", minutes * 0.9, (f"extract_{source}",), "load", "dwh"),
        ]
    deadlock = "deadlock detected\nDETAIL: Process # waits for ShareLock on transaction #."
    jobs += [
        Job("dim_customer", 6, ("load_customers",), "model"),
        Job("dim_product", 3, ("load_products",), "model", warning="# products have no category"),
        Job(
            "fact_sales",
            58 if released else 22,
            ("load_orders", "load_payments", "load_fx_rates", "dim_customer", "dim_product"),
            "model",
            "dwh",
            deadlock,
            0.15,
        ),
        Job("fact_sessions", 12, ("load_clickstream", "dim_customer"), "model", "dwh"),
        Job("mart_sales", 9, ("fact_sales",), "marts"),
        Job("mart_finance", 14, ("fact_sales",), "marts"),
        Job("mart_marketing", 7, ("fact_sales", "fact_sessions"), "marts"),
        Job("refresh_dashboards", 4, ("mart_sales", "mart_finance", "mart_marketing"), "publish"),
    ]
    if days_ago in (9, 33):  # maintenance hogged the warehouse's two connections
        jobs[:2] = [replace(job, minutes=job.minutes + 95) for job in jobs[:2]]
    milestones = [("Sales ready", "mart_sales", 180), ("Dashboards fresh", "refresh_dashboards", 210)]
    version, pace = "7" if released else "6", 0.75 if day.weekday() >= 5 else 1
    return Example(
        "nightly_warehouse",
        jobs,
        8,
        {"dwh": 2},
        retry_limit=5,
        version=version,
        pace=pace,
        milestones=milestones,
    )


def billing(days_ago: int, day: date) -> Example:
    """A trough, nights on which its source drops connections, and a ledger that was locked last time."""
    regions = ("emea", "americas", "apac", "nordics")
    jobs = [Job(f"collect_usage_{region}", 5 + at, group="collect") for at, region in enumerate(regions)]
    if days_ago in (3, 24, 41):
        jobs = [replace(job, failure="Read timed out after # ms", fails=0.6) for job in jobs]
    jobs += [
        Job("rate_usage", 14, tuple(job.name for job in jobs), "rate"),
        *(Job(f"invoice_{region}", 8 - at, ("rate_usage",), "invoice") for at, region in enumerate(regions)),
        Job(
            "post_to_ledger",
            6,
            tuple(f"invoice_{region}" for region in regions),
            "close",
            "erp",
            "HTTP 503 from the ledger: the period is locked (request #)",
            1 if days_ago in (0, 20, 47) else 0.15,
        ),
        Job("send_invoices", 4, ("post_to_ledger",), "close"),
        Job("revenue_report", 3, ("post_to_ledger",), "close"),
    ]
    milestones = [("Invoices sent", "send_invoices", 14 * 60)]
    return Example(
        "billing",
        jobs,
        4,
        retry_limit=5 if days_ago else 2,
        backoff_seconds=900,
        milestones=milestones,
        owner="finance",
    )


def churn_scores(days_ago: int, day: date) -> Example:
    """A plateau, then a tail. One retry would cost it its deadline."""
    shards = [
        Job(f"features_{shard:02}", 1.2 + shard % 4 * 0.3, ("snapshot",), "features")
        for shard in range(1, 25)
    ]
    jobs = [
        Job("snapshot", 1.5),
        *shards,
        Job(
            "train_model",
            9,
            tuple(shard.name for shard in shards),
            "model",
            failure="Killed: out of memory at # MB",
            fails_once=days_ago % 3 == 2,
        ),
        Job("score_customers", 3, ("train_model",), "model"),
        Job("publish_scores", 1, ("score_customers",), "model"),
    ]
    return Example(
        "churn_scores",
        jobs,
        limit=4,
        milestones=[("Scores published", "publish_scores", 28)],
        scheduled=False,  # the demo starts a run of it, which brings its own deadline
        owner="data-science",
        pace=1.7 if days_ago in (6, 37) else 1,
    )


def log_rollups(days_ago: int, day: date) -> Example:
    """Overload: its limit was raised twice, and the second time was once too often."""
    version, limit = ("3", 12) if days_ago < 11 else ("2", 5) if days_ago < 36 else ("1", 3)
    jobs = [Job("list_partitions", 0.5)]
    jobs += [
        Job(f"rollup_{hour:02}_{part}", 3 + hour % 3 / 2, ("list_partitions",), "rollups")
        for hour in range(24)
        for part in "ab"
    ]
    jobs.append(Job("swap_tables", 1, tuple(job.name for job in jobs[1:])))
    return Example("log_rollups", jobs, limit, version=version, room=5)


def partner_export(days_ago: int, day: date) -> Example | None:
    """It grows every week, its feed or its start is sometimes late, and today it has not started."""
    feed = Job("wait_for_orders", 48 if days_ago in (4, 28, 44) else 1, sensor=True)
    jobs = [
        feed,
        Job("select_orders", 11, (feed.name,)),
        Job("encrypt", 4, ("select_orders",)),
        Job("upload", 18, ("encrypt",)),
    ]
    example = Example(
        "partner_export",
        jobs,
        2,
        milestones=[("Partner file delivered", "upload", 55)],
        owner="finance",
        late_minutes=41 if days_ago in (16, 52) else 0,
        pace=0.995**days_ago,
    )
    return None if days_ago in (0, 12, 39) else example
