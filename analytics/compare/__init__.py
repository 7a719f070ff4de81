"""Holds a run against another, or against its reference. Only `comparing` and `effects` import Django."""
