"""Keeps mirrored runs current: polls Airflow, and folds OpenLineage events into runs."""
