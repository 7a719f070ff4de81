"""Follows a Prefect 3 through its REST API."""
