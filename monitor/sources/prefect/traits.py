from monitor.analysis.traits import Traits

SYSTEM = "prefect"
ITSELF = "(flow)"  # the task that stands for a flow's own code
RAISE_A_LIMIT = "prefect global-concurrency-limit update {name} --limit {value}"
PREFECT = Traits(
    "Prefect",
    order="first_ready",
    lists_tasks_late=True,
    own_code=ITSELF,
    unexplained_wait="the flow's own code or its task runner, of which Prefect records nothing",
    edits={
        "run limit": "task_runner=ThreadPoolTaskRunner(max_workers={value})",
        "limit": RAISE_A_LIMIT,
        "load": RAISE_A_LIMIT,
        "weight": "concurrency(…, occupy={value})",
        "tries": "retries=0",
        "exclusive": "a tag with a concurrency limit of 1 on both",
    },
)
TRAITS = {SYSTEM: PREFECT}
