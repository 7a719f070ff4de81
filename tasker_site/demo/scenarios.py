"""The example scenarios. Each shows another way for a run to be late."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    name: str
    minutes: float
    after: tuple[str, ...] = ()
    group: str = ""
    connection: str = ""
    failure: str = ""  # the message with which it sometimes fails
    fails: float = 0  # the chance of that, for each try


@dataclass(frozen=True)
class Example:
    name: str
    jobs: list[Job]
    limit: int
    connections: dict[str, int] = field(default_factory=dict)
    retry_limit: int = 3


def _warehouse() -> Example:
    sources = {"orders": 11, "customers": 5, "products": 3, "payments": 8, "clickstream": 17, "fx_rates": 1.5}
    jobs = [
        Job("reindex", 31, group="upkeep", connection="dwh"),
        Job("vacuum", 19, group="upkeep", connection="dwh"),
    ]
    for source, minutes in sources.items():
        flaky = {"clickstream": "Connection reset by peer after 1,482,113 rows"}.get(source, "")
        jobs += [
            Job(f"extract_{source}", minutes, group="extract", failure=flaky, fails=0.2 if flaky else 0),
            Job(f"load_{source}", minutes * 0.9, (f"extract_{source}",), "load", "dwh"),
        ]
    deadlock = "deadlock detected\nDETAIL: Process 4121 waits for ShareLock on transaction 88213."
    jobs += [
        Job("dim_customer", 6, ("load_customers",), "model"),
        Job("dim_product", 3, ("load_products",), "model"),
        Job(
            "fact_sales",
            22,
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
    return Example("nightly_warehouse", jobs, limit=8, connections={"dwh": 2})


def _billing() -> Example:
    regions = ("emea", "americas", "apac", "nordics")
    jobs = [Job(f"collect_usage_{region}", 5 + at, group="collect") for at, region in enumerate(regions)]
    jobs += [
        Job("rate_usage", 14, tuple(job.name for job in jobs), "rate"),
        *(Job(f"invoice_{region}", 8 - at, ("rate_usage",), "invoice") for at, region in enumerate(regions)),
        Job(
            "post_to_ledger",
            6,
            tuple(f"invoice_{region}" for region in regions),
            "close",
            "erp",
            "HTTP 503 from the ledger: the period is locked",
            0.3,
        ),
        Job("send_invoices", 4, ("post_to_ledger",), "close"),
        Job("revenue_report", 3, ("post_to_ledger",), "close"),
    ]
    return Example("billing", jobs, limit=4, retry_limit=2)


def _features() -> Example:
    shards = [
        Job(f"features_{shard:02}", 1.2 + shard % 4 * 0.3, ("snapshot",), "features")
        for shard in range(1, 25)
    ]
    jobs = [
        Job("snapshot", 1.5),
        *shards,
        Job("train_model", 9, tuple(shard.name for shard in shards), "model"),
        Job("score_customers", 3, ("train_model",), "model"),
        Job("publish_scores", 1, ("score_customers",), "model"),
    ]
    return Example("churn_scores", jobs, limit=4)


WAREHOUSE, BILLING, FEATURES = _warehouse(), _billing(), _features()
