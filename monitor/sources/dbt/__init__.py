"""dbt's run_results.json, with the graph from its manifest.json."""
