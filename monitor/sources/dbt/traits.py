from monitor.analysis.traits import Traits

BY_ITSELF, BY_EVENTS = SOURCE_SYSTEMS = "dbt", "dbt-openlineage"  # a run's `source_system`
DBT = Traits(
    "dbt",
    order="first_ready",
    reports_at_end=True,
    how_to_get_a_graph="its `manifest.json`",
    edits={"run limit": "dbt … --threads {value}"},
)
TRAITS = dict.fromkeys(SOURCE_SYSTEMS, DBT)
