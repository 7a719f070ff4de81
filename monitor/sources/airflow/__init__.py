"""Airflow 3: its REST replies as run documents, and the names and graph that its events share."""
