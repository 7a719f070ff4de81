from monitor.analysis.traits import Traits

SYSTEM = "dagster"
DAGSTER = Traits(
    "Dagster",
    unexplained_wait="a reason that Dagster does not record, such as its executor's max_concurrent",
    edits={
        "run limit": "max_concurrent: {value}, in the config of the job's executor",
        "limit": "dagster instance concurrency set {name} {value}",
        "priority": 'tags={{"dagster/priority": "{value}"}}',
        "tries": "retry_policy=None",
        "exclusive": "a pool with a limit of 1 for both",
    },
)
TRAITS = {SYSTEM: DAGSTER}
