"""Follows a Dagster through its GraphQL API."""
