"""Replays a run with some of its levers changed. Only `loading` and `asking` import Django."""
