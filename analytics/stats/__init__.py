"""The history of a scenario and of a task, for the pages and the API."""
